"""Sending everything that Python would print on standard error through one formatter."""

import logging
import sys
import threading
import warnings
from pathlib import Path
from types import TracebackType
from typing import Any

from mcp_memory.own_log.lines import OURS, Plain, Structured, says_something
from mcp_memory.own_log.spout import Spout

logger = logging.getLogger(__name__)


def start(*, is_server: bool) -> None:
    # If standard error was closed, its number may come to belong to a file of ours.
    handler = Spout() if is_server and sys.stderr else logging.StreamHandler()
    handler.setFormatter(Structured() if is_server else Plain())
    handler.addFilter(says_something)
    logging.basicConfig(handlers=[handler], force=True)
    set_level("info")
    warnings.showwarning = _log_warning
    if is_server:
        sys.excepthook = _log_uncaught
        threading.excepthook = lambda it: _log_uncaught(it.exc_type, it.exc_value, it.exc_traceback)
        sys.unraisablehook = lambda it: _log_uncaught(it.exc_type, it.exc_value, it.exc_traceback)


def set_level(name: str) -> None:
    level = logging.getLevelNamesMapping()[name.upper()]
    logging.getLogger(OURS).setLevel(level)
    # What libraries call information is a line or two for each request.
    logging.getLogger().setLevel(logging.WARNING if level == logging.INFO else level)


def _log_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    logger.warning("%s at %s:%d", category.__name__, Path(filename).name, lineno)


def _log_uncaught(kind: type[BaseException], error: BaseException | None, _trace: TracebackType | None) -> None:
    logger.error("%s was not caught.", kind.__name__, exc_info=error)
