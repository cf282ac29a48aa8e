"""Storing a batch of telemetry."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from mcp_memory.repository import departures
from mcp_memory.repository.portable import upsert
from mcp_memory.repository.telemetry import tables
from mcp_memory.repository.telemetry.records import Admission, Event


@cache
def _insert(dialect: str, table: sa.Table) -> sa.Insert:
    # A batch whose commit went unanswered is sent again.
    return upsert(dialect, table).on_conflict_do_nothing()


def add(connection: sa.Connection, events: Sequence[Event]) -> None:
    """But for those of a user who has been erased since."""
    left = departures.times_of(connection, {event.user_id for event in events if event.user_id})
    into = tables.of(connection)
    rows: dict[sa.Table, list[dict[str, Any]]] = {table: [] for table in into}
    for event in events:
        if event.user_id in left and event.began <= left[event.user_id]:
            continue
        row = event._asdict()
        if isinstance(event, Admission):
            rows[into.admission].append(row)
            continue
        del row["steps"], row["retrieval"]
        rows[into.request].append(row)
        rows[into.step] += [
            {"request_id": event.id, "position": at, "name": name, "started_ms": started, "duration_ms": duration}
            for at, (name, started, duration) in enumerate(event.steps)
        ]
        if event.retrieval:
            rows[into.retrieval].append(
                {"request_id": event.id, "created_at": event.created_at, **event.retrieval._asdict()}
            )
    for table, theirs in rows.items():
        if theirs:
            connection.execute(_insert(connection.dialect.name, table), theirs)
