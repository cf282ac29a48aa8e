"""A document's sections, known by the start of their keys, and the replacing of them all at once."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from mcp_memory.repository import audit, labels, schema, spaces, writes
from mcp_memory.repository.passages import add as add_passages
from mcp_memory.repository.portable import among
from mcp_memory.repository.records import Encoded, Entry, Scope
from mcp_memory.repository.schema import memories, passages, vector_sets, vectors
from mcp_memory.repository.succession import Version
from mcp_memory.times import Clock

# A search reads several times, all as of the moment when it began. Were a version to take effect before its commit,
# a search that spanned the commit would nominate the old sections and then find them replaced. So it takes effect
# a little after: any search that should see it began when it was already there.
_NOTICE = timedelta(seconds=1)
_NOTICE_FOR_EACH = timedelta(milliseconds=0.5)
_BATCH = 500


class Held(NamedTuple):
    """A section that nothing has replaced."""

    seq: int
    id: str
    key: str
    occurred_at: datetime
    forgotten_at: datetime | None
    metadata: dict[str, Any] | None
    content: str


class Change(NamedTuple):
    new: list[Entry]
    ended: list[Held]
    at: datetime | None = None  # when it takes effect, once it is written


def _in_document(scope: Scope, prefix: str) -> sa.ColumnElement[bool]:
    space = sa.select(schema.spaces.c.id).where(spaces.is_of(scope)).scalar_subquery()
    return sa.and_(memories.c.space_id == space, memories.c.key.startswith(prefix), memories.c.superseded_at.is_(None))


def plan(connection: sa.Connection, scope: Scope, prefix: str, entries: Sequence[Entry]) -> Change:
    """A forgotten section is ended too, or restoring it would bring back a piece of an old version."""
    statement = sa.select(*memories.c[Held._fields]).where(_in_document(scope, prefix)).order_by(memories.c.seq)
    wanted = {entry.draft.key: entry for entry in entries}
    ended = []
    for held in map(Held._make, connection.execute(statement)):
        draft = wanted[held.key].draft if held.key in wanted else None
        if draft and held.forgotten_at is None and (held.content, held.metadata) == (draft.content, draft.metadata):
            del wanted[held.key]
        else:
            ended.append(held)
    return Change(list(wanted.values()), ended)


def encodings(connection: sa.Connection, scope: Scope, prefix: str, model: str) -> dict[str, Encoded]:
    """What the model made of each passage of the current version, by its text."""
    statement = (
        sa.select(schema.passage_text, *vectors.c["vector", "words"])
        .select_from(memories.join(passages).join(vectors).join(vector_sets))
        .where(_in_document(scope, prefix), vector_sets.c.model == model)
    )
    return {passage: Encoded(vector, words) for passage, vector, words in connection.execute(statement)}


def replace(
    connection: sa.Connection,
    scope: Scope,
    prefix: str,
    entries: Sequence[Entry],
    clock: Clock,
    checkpoint: Callable[[], None],
) -> Change:
    """`checkpoint` may raise, to undo it all."""
    space = spaces.lock_or_create(connection, scope)
    new, ended, _ = plan(connection, scope, prefix, entries)
    if not new and not ended:
        return Change([], [])
    now = clock()
    added: dict[str, Version] = {}
    for start in range(0, len(new), _BATCH):
        checkpoint()
        added |= _insert(connection, space, new[start : start + _BATCH], now)
    successors = [{"old": held.seq, "by": added[held.key].id} for held in ended if held.key in added]
    if successors:
        link = memories.update().where(memories.c.seq == sa.bindparam("old")).values(superseded_by=sa.bindparam("by"))
        connection.execute(link, successors)
    changes = [("document.import", prefix.rstrip("-")), *(("memory.admit", version.id) for version in added.values())]
    audit.record(connection, scope, now, changes + [("memory.supersede", held.id) for held in ended])

    at = now
    named = memories.update().where(among(memories.c.seq, "seqs"))
    if ended:
        at = clock() + _NOTICE + _NOTICE_FOR_EACH * (len(new) + len(ended))
        # Another import, a moment ago, may not have taken effect yet.
        latest = max(held.occurred_at for held in ended)
        at = max(at, min(latest, at + timedelta(minutes=1)))
        connection.execute(named.values(occurred_at=at), {"seqs": [version.seq for version in added.values()]})
        connection.execute(named.values(superseded_at=at), {"seqs": [held.seq for held in ended]})
    checkpoint()
    return Change(new, ended, at)


def _insert(connection: sa.Connection, space: int, entries: Sequence[Entry], now: datetime) -> dict[str, Version]:
    """Private memories with no session, by key. A few statements write them all, since other writers are waiting."""
    rows = [writes.row_of(space, entry, now, now) for entry in entries]
    inserted = connection.execute(memories.insert().returning(*memories.c[Version._fields]), rows)
    added = {row.key: Version(*row) for row in inserted}
    by_seq = {added[entry.draft.key].seq: entry for entry in entries}
    tags = [
        {"memory_seq": seq, "type": labels.TAG, "value": tag, "position": position, "space_id": space}
        for seq, entry in by_seq.items()
        for position, tag in enumerate(entry.draft.tags)
    ]
    if tags:
        connection.execute(schema.labels.insert(), tags)

    model = next(filter(None, (entry.model for entry in entries)), None)
    add_passages(connection, spaces.shelf_of(space, False), {seq: one.passages for seq, one in by_seq.items()}, model)
    return added
