"""The log folder as one call sees it: its files, the call's deadline, and what the caller should be told."""

from dataclasses import dataclass, field
from datetime import tzinfo

from mcp_memory.logs_bridge.cache import Cache
from mcp_memory.logs_bridge.deadline import Deadline
from mcp_memory.logs_bridge.files.catalogue import Catalogue, LogFile
from mcp_memory.logs_bridge.files.content import Content, Outline
from mcp_memory.logs_bridge.files.storage import Unreadable
from mcp_memory.logs_bridge.scanning.blocks import Reader
from mcp_memory.logs_bridge.scanning.digests import Digest, Moulds
from mcp_memory.logs_bridge.scanning.spans import Span
from mcp_memory.text import shorten

_MOST_NOTES = 5


@dataclass
class Caches:
    """What outlives a call. Spans and digests are keyed by a block's bytes, so they survive rotation."""

    outlines: Cache[Outline] = field(default_factory=lambda: Cache(8))
    spans: Cache[Span] = field(default_factory=lambda: Cache(50_000, is_swept=True))
    digests: Cache[Digest] = field(default_factory=lambda: Cache(56 << 20, is_swept=True))
    moulds: Moulds = field(default_factory=Moulds)


class Folder:
    def __init__(self, catalogue: Catalogue, zone: tzinfo, deadline: Deadline, caches: Caches) -> None:
        self.catalogue, self.deadline = catalogue, deadline
        self._zone, self.caches = zone, caches
        self._notes = dict.fromkeys(catalogue.notes)
        self.unreadable: dict[str, str] = {}

    def open(self, file: LogFile, window_bytes: int = 1 << 20) -> Reader | None:
        """None if the file is empty, or is no log."""
        try:
            content = Content(file, self.deadline, self.caches.outlines, window_bytes)
            return Reader(file, content, self._zone, self.caches.spans) if content.head else None
        except Unreadable as reason:
            self.unreadable[file.shown] = str(reason)
            return None

    def note(self, text: str) -> None:
        self._notes[text] = None

    def note_too_large(self, file: LogFile) -> None:
        self.note(f"{shorten(file.shown, 120)} is too large to unpack within the deadline.")

    def note_flaws(self, reader: Reader) -> None:
        name = shorten(reader.file.shown, 120)
        if reader.content.damage:
            self.note(f"{name} is {reader.content.damage}. All that could be recovered is read.")
        if reader.split_a_line:
            self.note(f"{name} has a line over 16 MiB, which is read in pieces.")
        if reader.calendar.guessed_order:
            self.note(f"{name} has dates that read both ways: 01/02 is taken as January 2, and 01-02 as February 1.")

    def notes(self, with_unreadable: bool = True) -> list[str]:
        notes = list(self._notes)
        if with_unreadable:
            notes += [f"{shorten(file, 120)} is skipped: {reason}." for file, reason in self.unreadable.items()]
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES - 1 :] = [f"{len(notes) - _MOST_NOTES + 1} more notes are left out. See logs_sources."]
        return notes
