"""The way in: from a draft to a memory on disk."""

from datetime import datetime

import anyio

from mcp_memory.embeddings.service import Embeddings
from mcp_memory.errors import EmbeddingError
from mcp_memory.memory import admission
from mcp_memory.memory.analyzer import analyze
from mcp_memory.memory.backfill import Backfill
from mcp_memory.memory.encoding import encoded
from mcp_memory.memory.recall import Recall
from mcp_memory.memory.results import Admitted
from mcp_memory.repository import writes
from mcp_memory.repository.database import Database
from mcp_memory.repository.records import Draft, Entry, Scope, Written
from mcp_memory.telemetry.tracing import step
from mcp_memory.times import Clock, format_time

# About a second's work. The rest of a longer text is found by keyword at once, and embedded in the background.
_PASSAGES_EMBEDDED_AT_ONCE = 64
_LONG_TEXT = 4000
_MOST_SIMILAR = 3


class Intake:
    def __init__(
        self,
        database: Database,
        embeddings: Embeddings,
        recall: Recall,
        backfill: Backfill,
        clock: Clock,
        min_confidence: float,
    ) -> None:
        self._database = database
        self._embeddings = embeddings
        self._recall = recall
        self._backfill = backfill
        self._clock = clock
        self._min_confidence = min_confidence

    async def admit(self, scope: Scope, draft: Draft) -> Admitted:
        admission.check_times(draft, self._clock())
        if reason := admission.refusal(draft, self._min_confidence):
            return Admitted("rejected", reason=reason)
        long = len(draft.content) > _LONG_TEXT
        entry, redacted = await anyio.to_thread.run_sync(admission.prepare, draft) if long else admission.prepare(draft)
        with step("embed"):
            entry, degraded = await self.with_vectors(entry)
        # Before the write, so that nothing can fail once the memory is stored.
        with step("similar"):
            similar = [] if draft.kind == "episode" else await self._recall.similar(scope, entry)
        with step("store"):
            written = await self._database.write(writes.store, scope, entry, self._clock, analyze)
        self._backfill.notice(entry)
        if written.duplicate:
            notes = _why_not_current(draft, written, self._clock()) if written.outdated else []
            if written.not_taken:
                kept = " and ".join(written.not_taken)
                notes.append(f"The existing memory keeps its own {kept}. To change that, forget it first.")
            return Admitted("duplicate", written.id, superseded=written.superseded, redacted=redacted, notes=notes)
        return Admitted(
            "stored",
            written.id,
            superseded=written.superseded,
            similar=[note for note in similar if note.id not in written.superseded][:_MOST_SIMILAR],
            redacted=redacted,
            degraded=degraded,
            notes=_why_not_current(draft, written, self._clock()),
        )

    async def with_vectors(self, entry: Entry) -> tuple[Entry, str | None]:
        """The entry with vectors or, if there are none to be had, with the reason."""
        try:
            model = await self._embeddings.profile()
            embeddings = await self._embeddings.passages(entry.texts()[:_PASSAGES_EMBEDDED_AT_ONCE])
        except EmbeddingError as error:
            return entry, f"Stored, and found by keywords alone until it can be embedded: {error}."
        return entry.embedded(model.name, list(map(encoded, embeddings))), None


def _why_not_current(draft: Draft, written: Written, now: datetime) -> list[str]:
    if draft.occurred_at and draft.occurred_at > now:
        return [f"It is dated in the future, so searches return it from {format_time(draft.occurred_at)}."]
    if written.outdated:
        return ["It is history, since a later value replaced it. To make it current, admit it with no occurred_at."]
    if draft.expires_at and draft.expires_at <= now:
        return ["It has expired already, so only a search with as_of returns it."]
    return []
