"""A record as a line. It must be formatted in the thread that logs it, which knows the request and the code."""

import inspect
import json
import logging
import re
import traceback
from datetime import UTC, datetime

from mcp_memory.bugs import Source, cause_of, without_quotations
from mcp_memory.redaction import mask
from mcp_memory.telemetry.tracing import CURRENT
from mcp_memory.text import printable

OURS = "mcp_memory"
_WITHHELD = "The text of this message is withheld, since it may quote a request."
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-+#\d.]*[a-z]")


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == OURS


def _is_a_literal(message: object) -> bool:
    """Whether it is spelled out in the code that is running, and so was not put together from data."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(message, str) and any(constant is message for constant in frame.f_code.co_consts):
            return True
        frame = frame.f_back
    return False


def _harmless(value: object) -> object:
    if isinstance(value, Exception):
        return cause_of(value)
    return without_quotations(value) if isinstance(value, str) and not isinstance(value, Source) else value


def _message(record: logging.LogRecord) -> str:
    """Libraries quote bodies, addresses and errors. Of their messages only the fixed words are kept."""
    if not _is_ours(record):
        return _PLACEHOLDER.sub("…", str(record.msg)).strip() if _is_a_literal(record.msg) else _WITHHELD
    return mask(str(record.msg) % tuple(map(_harmless, record.args)) if record.args else str(record.msg))


def _fields(record: logging.LogRecord) -> dict[str, object]:
    fields = dict(getattr(record, "fields", {})) if _is_ours(record) else {"at": f"{record.filename}:{record.lineno}"}
    if record.exc_info and (error := record.exc_info[1]):
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        fields |= {"error": type(error).__name__, "trace": "".join(traceback.format_tb(error.__traceback__))}
    return fields


def says_something(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or _is_ours(record) or _is_a_literal(record.msg)


class Structured(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": _message(record)}
        trace = CURRENT.get()
        return json.dumps(line | ({"request_id": trace.id} if trace else {}) | _fields(record))


class Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        source = "" if _is_ours(record) else f"{record.name}: "
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        return printable(f"mcp-memory: {source}{_message(record)}{fields}")
