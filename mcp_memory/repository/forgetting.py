"""Forgetting a memory, and bringing it back."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from mcp_memory.repository import audit, labels, passages, schema, spaces, succession
from mcp_memory.repository.reads import draft_of
from mcp_memory.repository.records import Draft, Entry, Scope
from mcp_memory.repository.schema import memories
from mcp_memory.repository.succession import VERSION, Version


def _own(connection: sa.Connection, scope: Scope, ids: Sequence[str], *, forgotten: bool) -> list[Version]:
    space = spaces.lock(connection, scope)
    state = memories.c.forgotten_at.is_not(None) if forgotten else memories.c.forgotten_at.is_(None)
    rows = connection.execute(VERSION.where(memories.c.id.in_(ids), state))
    return [Version(*row) for row in rows if row.space_id == space]


def forget(connection: sa.Connection, scope: Scope, ids: Sequence[str], now: datetime) -> set[str]:
    """The text stays, for `restore`. It leaves the indexes, so it no longer sways any search."""
    versions = _own(connection, scope, ids, forgotten=False)
    if versions:
        seqs = [version.seq for version in versions]
        connection.execute(memories.update().where(memories.c.seq.in_(seqs)).values(forgotten_at=now))
        for seq, space, shared in connection.execute(
            sa.select(*memories.c["seq", "space_id", "shared"]).where(memories.c.seq.in_(seqs))
        ).all():
            passages.remove(connection, spaces.shelf_of(space, shared), [seq])
    for version in versions:
        succession.withdraw(connection, version, now)
    audit.record(connection, scope, now, [("memory.forget", version.id) for version in versions])
    return {version.id for version in versions}


def forgotten(connection: sa.Connection, scope: Scope, ids: Sequence[str]) -> dict[str, Draft]:
    statement = (
        sa.select(memories)
        .join(schema.spaces)
        .where(memories.c.id.in_(ids), memories.c.forgotten_at.is_not(None))
        .where(spaces.is_of(scope))
    )
    rows = connection.execute(statement).all()
    their_labels = labels.read(connection, [row.seq for row in rows])
    return {row.id: draft_of(row, their_labels) for row in rows}


def restore(connection: sa.Connection, scope: Scope, entries: Mapping[str, Entry], now: datetime) -> set[str]:
    versions = _own(connection, scope, list(entries), forgotten=True)
    for version in versions:
        entry = entries[version.id]
        connection.execute(memories.update().where(memories.c.seq == version.seq).values(forgotten_at=None))
        shelf = spaces.shelf_of(version.space_id, entry.draft.shared)
        passages.add(connection, shelf, {version.seq: entry.passages}, entry.model)
        succession.reinstate(connection, version)
    audit.record(connection, scope, now, [("memory.restore", version.id) for version in versions])
    return {version.id for version in versions}
