"""What is taken out of a message before it reaches the disk: secrets, and characters that a terminal would obey."""

import json
import re
from enum import Enum, auto

from mcp_memory.redaction import mask, mask_json
from mcp_memory.text import printable

_COLOUR = re.compile(r"\x1b\[[0-?]*+[ -/]*+[@-~]")
_KEY_OPENING = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_HEADERS = ("Proc-Type:", "DEK-Info:", "Version:", "Comment:")
# Not the letter of an escape such as \n.
_KEY_BODY = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{16,}+")
# A line of a key, alone or after a logger's prefix. The ids and hashes in ordinary lines are neither.
_KEY_LINE = re.compile(r"^\s*+[A-Za-z0-9+/=]{16,}+(?:$|\n|-----END)|\b(?![0-9a-f]{60})[A-Za-z0-9+/=]{60}")
_KEY_REST = re.compile(r"[A-Za-z0-9+/=]{1,15}")
_KEY_MASK = "[REDACTED:private_key]"


class Key(Enum):
    """How far a sender has got in a private key that it gives line by line."""

    OUTSIDE = auto()
    OPENED = auto()
    BODY = auto()


def scrub(message: str, key: Key) -> tuple[str, Key]:
    """A key's BEGIN line is kept, so the reader still masks the rest if another process stores that."""
    if not message.isprintable():
        message = printable(_COLOUR.sub("", message).rstrip("\r\n"))
    if key is not Key.OUTSIDE:
        message, key = _within_key(message, key)
    if "-----BEGIN" in message and (openings := list(_KEY_OPENING.finditer(message))):
        before, opening, after = message[: openings[-1].start()], openings[-1][0], message[openings[-1].end() :]
        if "-----END" not in after:
            key = Key.BODY if _KEY_LINE.search(after) else Key.OPENED
            after = _KEY_BODY.sub(_KEY_MASK, after) if key is Key.BODY else after
            return mask(before) + opening + mask(after), key
    return _masked(message), key


def _within_key(message: str, key: Key) -> tuple[str, Key]:
    body, end, after = message.partition("-----END")
    if key is Key.OPENED and (not message.strip() or any(header in message for header in _KEY_HEADERS)):
        return message, key
    if key is Key.BODY and _KEY_REST.fullmatch(body.strip()):
        return _KEY_MASK + end + after, Key.OUTSIDE
    is_whole_line = _KEY_LINE.search(body)
    if is_whole_line or key is Key.BODY:
        body = _KEY_BODY.sub(_KEY_MASK, body)
    return body + end + after, Key.BODY if is_whole_line and not end else Key.OUTSIDE


def _masked(message: str) -> str:
    masked = mask(message)
    if masked != message and _parsed(masked) is None and (value := _parsed(message)) is not None:
        # A mask in place of a bare number would leave JSON that no longer parses.
        return printable(json.dumps(mask_json(value), ensure_ascii=False))
    return masked


def _parsed(text: str) -> object:
    try:
        # Deep nesting would exhaust the stack of whatever walks the value.
        return json.loads(text) if text.startswith("{") and text.count("{") + text.count("[") < 200 else None
    except ValueError:
        return None
