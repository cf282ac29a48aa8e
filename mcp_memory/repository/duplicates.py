"""Knowing a memory that is offered again, and keeping what the repeat adds."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from mcp_memory.errors import InvalidInput
from mcp_memory.limits import MAX_TAGS
from mcp_memory.repository import labels, passages
from mcp_memory.repository.portable import Moment, Row, among, upsert
from mcp_memory.repository.records import Draft, Entry, Scope
from mcp_memory.repository.schema import confirmations, memories, spaces
from mcp_memory.repository.spaces import is_of, shelf_of
from mcp_memory.repository.succession import Version
from mcp_memory.repository.visibility import holds

Analyzer = Callable[[str], Sequence[str]]


class Twin(NamedTuple):
    seq: int
    key: str | None
    source: str
    occurred_at: datetime
    superseded_at: datetime | None
    confirmed_at: datetime | None  # when it was last offered again under its key


_TWINS = (
    sa.select(
        *memories.c[Version._fields],
        *memories.c["expires_at", "superseded_at", "confidence", "shared", "kind", "metadata", "inferred_from"],
        holds(sa.bindparam("at", type_=Moment)).label("held_then"),
        holds(sa.bindparam("now", type_=Moment)).label("holds_now"),
    )
    .where(memories.c.space_id == sa.bindparam("space"), memories.c.fingerprint == sa.bindparam("fingerprint"))
    .where(memories.c.forgotten_at.is_(None))
    .order_by(memories.c.seq.desc())
)


def find(connection: sa.Connection, space: int, entry: Entry, at: datetime, now: datetime) -> Row | None:
    """The memory that already says this, if storing it again would add nothing."""
    draft = entry.draft
    if draft.is_undated_episode or draft.is_correction:
        return None
    given = {"space": space, "fingerprint": entry.fingerprint, "at": at, "now": now}
    for twin in connection.execute(_TWINS, given).all():
        if may_merge(twin, draft) and _says_the_same(twin, draft, at, now):
            adopts_key = twin.key is None and draft.key is not None
            if not (adopts_key and connection.scalar(has_values(space, draft.key))):
                return twin
    return None


def may_merge(twin: Row, draft: Draft) -> bool:
    """Nothing private may end up on a shared memory."""
    return bool(twin.shared == draft.shared or (twin.shared and not (draft.tags or draft.pattern_ids or draft.key)))


def _says_the_same(twin: Row, draft: Draft, at: datetime, now: datetime) -> bool:
    if draft.supersedes and not twin.holds_now:
        return False  # what it replaces needs a successor that holds
    if draft.key is not None:
        return bool(twin.key in (draft.key, None) and twin.held_then)
    if twin.occurred_at == draft.occurred_at and (twin.superseded_at is None or draft.kind == "episode"):
        return True
    overlaps = at < now and (draft.expires_at is None or draft.expires_at > twin.occurred_at)
    return bool(twin.holds_now and (twin.held_then or overlaps))


def has_values(space: int, key: str | None) -> sa.Select[bool]:
    return sa.select(sa.exists().where(memories.c.space_id == space, memories.c.key == key))


def merge(connection: sa.Connection, twin: Row, draft: Draft, at: datetime, analyze: Analyzer) -> Version:
    """Keep whatever a duplicate adds. Nothing about the existing memory is taken away."""
    had = labels.read(connection, [twin.seq])
    tags = had.get((twin.seq, labels.TAG), ())
    if len({*tags, *draft.tags}) > MAX_TAGS:
        raise InvalidInput("tags", f"would take the existing memory {twin.id} past {MAX_TAGS} tags. Send fewer.")
    labels.add(connection, twin.space_id, twin.seq, labels.TAG, draft.tags, after=tags)
    pins = had.get((twin.seq, labels.PATTERN), ())
    labels.add(connection, twin.space_id, twin.seq, labels.PATTERN, draft.pattern_ids, after=pins)
    if names := " ".join([*draft.tags, draft.key or ""]).strip():
        passages.add_terms(connection, shelf_of(twin.space_id, twin.shared), twin.seq, analyze(names))
    if draft.key is not None and at > twin.occurred_at:
        confirm = upsert(connection.dialect.name, confirmations).on_conflict_do_nothing()
        connection.execute(confirm, {"memory_seq": twin.seq, "at": at})
    changes = {
        "key": twin.key or draft.key,
        "expires_at": twin.expires_at and draft.expires_at and max(twin.expires_at, draft.expires_at),
        "confidence": max(twin.confidence, draft.confidence),
        "uses": memories.c.uses + int(twin.occurred_at != draft.occurred_at),
    }
    if draft.inferred_from is None:
        changes["inferred_from"] = None
    elif twin.inferred_from is None:
        del changes["expires_at"]  # a guess does not overrule what was admitted outright
    connection.execute(memories.update().where(memories.c.seq == twin.seq).values(changes))
    return Version(twin.seq, twin.id, twin.space_id, changes["key"], twin.occurred_at)


def not_taken(twin: Row, draft: Draft) -> tuple[str, ...]:
    """The arguments for which the existing memory keeps its own values."""
    differs = {
        "kind": draft.kind not in (twin.kind, Draft("").kind),
        "metadata": draft.metadata and draft.metadata != twin.metadata,
        "expires": draft.expires_at and (twin.expires_at is None or twin.expires_at > draft.expires_at),
    }
    return tuple(name for name in differs if differs[name])


def twins(connection: sa.Connection, wanted: Collection[tuple[Scope, str]]) -> dict[tuple[Scope, str], list[Twin]]:
    """The memories, current or not, that have each fingerprint."""
    statement = sa.select(
        *memories.c["fingerprint", "seq", "key", "source", "occurred_at", "superseded_at"],
        sa.select(sa.func.max(confirmations.c.at))
        .where(confirmations.c.memory_seq == memories.c.seq)
        .scalar_subquery(),
    ).where(among(memories.c.fingerprint, "fingerprints"), memories.c.forgotten_at.is_(None))
    found: dict[tuple[Scope, str], list[Twin]] = {identity: [] for identity in wanted}
    for scope in {scope for scope, _ in wanted}:
        space = sa.select(spaces.c.id).where(is_of(scope))
        theirs = {"fingerprints": [fingerprint for owner, fingerprint in wanted if owner == scope]}
        for fingerprint, *twin in connection.execute(
            statement.where(memories.c.space_id == space.scalar_subquery()), theirs
        ):
            found[scope, fingerprint].append(Twin(*twin))
    return found
