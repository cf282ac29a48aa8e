"""The virtual environment that the scripts share. Runs on any Python 3, so that an old one can be told so."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _suitable_python() -> str:
    names = [sys.executable, *(shutil.which(f"python3.{minor}") for minor in range(14, 10, -1))]
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    for name in filter(None, names):
        if subprocess.call([name, "-c", check], stderr=subprocess.DEVNULL) == 0:
            return name
    sys.exit("mcp-memory needs Python 3.11 or newer, and none was found on PATH.")


def set_up(extra: str = "") -> str:
    """Install the project into .venv, unless that is done already. Returns the environment's Python."""
    wanted = hashlib.sha256(b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")))
    wanted.update(os.fsencode(ROOT))
    stamp = VENV / f"installed-{extra or 'default'}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted.hexdigest():
        return str(PYTHON)
    print(f"Installing into {VENV}. This takes a minute, once.", file=sys.stderr, flush=True)
    if subprocess.call(
        [_suitable_python(), "-m", "venv", str(VENV)] if not PYTHON.exists() else [str(PYTHON), "-c", ""]
    ):
        shutil.rmtree(VENV, ignore_errors=True)
        sys.exit("Could not make a virtual environment. On Debian and Ubuntu, install python3-venv.")
    # Compiling every module is most of pip's work, and few are ever imported. Python keeps those that are, if it may.
    compiling = "--compile" if sys.dont_write_bytecode else "--no-compile"
    install = ["install", "--quiet", "--disable-pip-version-check", compiling, "-c", "constraints.txt", "-e"]
    if subprocess.call([str(PYTHON), "-m", "pip", *install, f".[{extra}]" if extra else "."], cwd=ROOT):
        sys.exit("The installation failed. pip's message is above.")
    stamp.write_text(wanted.hexdigest())
    return str(PYTHON)
