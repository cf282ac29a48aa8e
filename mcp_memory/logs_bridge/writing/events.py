"""Events as stored lines: for each, the plainest form from which the reader gets back all that was given."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from mcp_memory.logs_bridge.formats import traces
from mcp_memory.logs_bridge.formats.levels import RANK, WARNING
from mcp_memory.logs_bridge.formats.lines import Line, read_line
from mcp_memory.logs_bridge.formats.records import TOGETHER, is_exception_name
from mcp_memory.logs_bridge.formats.stamps import Calendar, to_datetime, to_micros
from mcp_memory.logs_bridge.writing.scrubbing import Key, scrub
from mcp_memory.text import printable, shorten

_LONGEST_LABEL = 253
# After a stamp, the reader would take these for part of it, or of a container's wrapper.
_MISREAD = ("- ", "| ", "UTC", "stdout ", "stderr ")


@dataclass(frozen=True, slots=True)
class Event:
    message: str
    time: datetime | None = None
    stream: str | None = None
    pod: str | None = None


Sender = tuple[str | None, str | None]  # a pod and a stream


class Trail(NamedTuple):
    """What a sender's earlier lines mean for its next one, which may come in another call."""

    key: Key = Key.OUTSIDE
    part: str | None = None
    is_alarmed: bool = False
    time: int | None = None  # the last that the sender itself stated
    arrived: int = 0  # when it did


class Composer:
    """For one call. `trails` is brought up to date."""

    def __init__(self, trails: dict[Sender, Trail], now: datetime, zone: tzinfo, longest: int) -> None:
        self._trails, self._now, self._zone, self._longest = trails, to_micros(now), zone, longest
        self._calendar = Calendar(zone, self._now)

    def records(self, events: Iterable[Event]) -> list[list[bytes]]:
        """The lines of each record. A trace's lines are brought together where other senders' came between."""
        records: list[list[bytes]] = []
        latest: dict[Sender, tuple[list[bytes], int]] = {}
        for event in events:
            sender = event.pod, event.stream
            lines, time, joins = self._compose(event, sender)
            if joins and sender in latest and abs(time - latest[sender][1]) <= TOGETHER:
                latest[sender][0].extend(lines)
            else:
                records.append(lines)
                latest[sender] = lines, time
        return records

    def _compose(self, event: Event, sender: Sender) -> tuple[list[bytes], int, bool]:
        """The event's lines, its time, and whether it goes on with the sender's last record."""
        trail = self._trails.get(sender) or Trail()
        message, key = scrub(event.message, trail.key)
        line = read_line(message.encode(), self._calendar)[0]
        given = self._given(event.time)
        follows = (
            line.part is not None
            or trail.key is not Key.OUTSIDE
            or (trail.part in (traces.FRAME, traces.INDENT) and is_exception_name(line))
        )
        stated, arrived = line.time if given is None else given, self._now
        if stated is None and follows and self._now - trail.arrived <= TOGETHER:
            # Stamped with the present, a trace would be parted from the line that it explains.
            stated, arrived = trail.time, trail.arrived
        is_alarmed = line.part is not None or RANK[line.level] >= WARNING
        self._trails[sender] = Trail(key, line.part, is_alarmed, stated, arrived)

        time = self._now if stated is None else stated
        is_simple = not event.pod and "\n" not in message
        text = _plainly(message, line, time, event.stream, self._calendar) if is_simple else None
        stored = b"" if text is None else f"{text}\n".encode()
        lines = [stored] if 0 < len(stored) <= self._longest else self._wrapped(message, time, event)
        return lines, time, follows and (trail.is_alarmed or line.part not in (traces.OPENER, traces.EXCEPTION))

    def _given(self, time: datetime | None) -> int | None:
        # Shippers send the year 1 for "unknown", and the reader knows no such stamp.
        if time is None or not 1970 <= time.year < 2999:
            return None
        return to_micros(time if time.tzinfo else time.replace(tzinfo=self._zone))

    def _wrapped(self, message: str, time: int, event: Event) -> list[bytes]:
        labels = {"stream": event.stream, "pod": event.pod}
        shown = {name: shorten(printable(label), _LONGEST_LABEL) for name, label in labels.items() if label}
        fields = {"time": _stamp(time), **shown, "message": message}
        stored = f"{json.dumps(fields, ensure_ascii=False, separators=(',', ':'))}\n".encode()
        if len(stored) <= self._longest or len(message) < 64:
            return [stored]
        half = len(message) // 2
        return self._wrapped(message[:half], time, event) + self._wrapped(message[half:], time, event)


def _plainly(message: str, line: Line, time: int, stream: str | None, calendar: Calendar) -> str | None:
    """None if only a JSON wrapper keeps the event intact."""
    if stream:
        return f"{_stamp(time)} {stream} F {message}" if stream in ("stdout", "stderr") else None
    if line.time is not None:
        return message if line.time == time else None
    if line.format == "json" and message.startswith("{") and '"time"' not in message:
        return f'{{"time":"{_stamp(time)}",{message[1:]}'
    if line.format == "logfmt" and "time=" not in message:
        return f"time={_stamp(time)} {message}"
    if line.format != "plain" or message.startswith(_MISREAD):
        return None
    text = f"{_stamp(time)} {message}"
    # The reader may take an indent for the padding of a column.
    is_misread = line.part == traces.INDENT and read_line(text.encode(), calendar)[0].text != message
    return None if is_misread else text


@lru_cache(maxsize=64)
def _stamp(time: int) -> str:
    digits = "microseconds" if time % 1000 else "milliseconds"
    return to_datetime(time).isoformat(timespec=digits).replace("+00:00", "Z")
