"""Our own format: an optional header, then the arguments of `memory_admit`, or in an array just their text."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp_memory.errors import InvalidInput
from mcp_memory.importers.fields import Fields, folded
from mcp_memory.importers.items import Found, Item, Options, Place, Skipped
from mcp_memory.importers.moments import moment_of
from mcp_memory.text import quoted
from mcp_memory.times import format_time, parse_time, system_clock
from mcp_memory.tools.memory_writes import AdmitArguments

VERSION = 1

_NAMES = {folded(name): name for name in ("type", *AdmitArguments.model_fields)}
_OURS_ALONE = ("kind", "key", "supersedes", "occurred_at", "pattern_id", "project", "shared")


def is_header(record: Fields) -> bool:
    return record.word("type") == "header"


def check_version(version: object, name: str) -> None:
    if version not in (VERSION, str(VERSION)) or version is True:
        raise InvalidInput(
            name, f"has format version {quoted(version)}, and this mcp-memory reads {VERSION}. Upgrade it."
        )


def recognises(record: Fields) -> bool:
    return record.has("content") and (record.has(*_OURS_ALONE) or all(folded(name) in _NAMES for name in record.given))


def read(place: Place, record: Fields, options: Options) -> Iterator[Item]:
    if record.get("type") is not None and record.word("type") != "memory":
        yield Skipped(place, f"type: {quoted(record.get('type'))} is not known. Use memory, or leave it out.")
        return
    arguments = {_NAMES.get(folded(name), name): value for name, value in record.others("type")}
    for name in arguments.keys() & {"occurred_at", "expires"}:
        arguments[name] = _time(name, arguments[name], options)
    yield Found(place, arguments)


def _time(name: str, value: Any, options: Options) -> Any:
    if isinstance(value, bool | list | dict):
        return value  # admission says what is wrong with it
    try:
        moment = moment_of(value, options, name=name)
    except InvalidInput:
        with suppress(InvalidInput):
            parse_time(name, str(value), system_clock())
            return value  # such as 7d, which is counted from its admission
        raise
    return moment and format_time(moment)
