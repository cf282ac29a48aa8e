"""Storing a memory: duplicates, its place in its session, and what it replaces."""

import base64
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from mcp_memory.errors import InvalidInput
from mcp_memory.repository import audit, duplicates, labels, passages, section_keys, spaces, succession
from mcp_memory.repository.portable import Moment, among
from mcp_memory.repository.reads import draft_of
from mcp_memory.repository.records import Entry, Scope, Written
from mcp_memory.repository.schema import confirmations, memories
from mcp_memory.repository.succession import Version
from mcp_memory.repository.visibility import holds
from mcp_memory.text import quoted
from mcp_memory.times import Clock

PROMOTING_USES = 3

_IN_SPACE = memories.c.space_id == sa.bindparam("space")
_AT = sa.bindparam("at", type_=Moment)
_IN_SESSION = sa.and_(_IN_SPACE, memories.c.session == sa.bindparam("of_session"))
_LAST_TURN_BY = (
    sa.select(memories.c.turn, memories.c.occurred_at).where(_IN_SESSION).order_by(memories.c.turn.desc()).limit(1)
)
_FIRST_TURN = _LAST_TURN_BY.order_by(None).order_by(memories.c.turn)
_INSERT = memories.insert().returning(memories.c.seq)


def store(connection: sa.Connection, scope: Scope, entry: Entry, clock: Clock, analyze: duplicates.Analyzer) -> Written:
    space = spaces.lock_or_create(connection, scope)
    # Read under the lock, so that undated writes are dated in the order of their arrival.
    return _audited(connection, scope, space, entry, clock(), analyze)


def store_all(
    connection: sa.Connection, entries: Sequence[tuple[Scope, Entry]], clock: Clock, analyze: duplicates.Analyzer
) -> list[Written | InvalidInput]:
    """An entry that is refused has changed nothing, so the others go on."""
    # In one order for everyone, so that two batches never wait for each other.
    scopes = sorted({scope for scope, _ in entries}, key=lambda scope: (scope.user, scope.project))
    locked = {scope: spaces.lock_or_create(connection, scope) for scope in scopes}
    outcomes: list[Written | InvalidInput] = []
    for scope, entry in entries:
        try:
            outcomes.append(_audited(connection, scope, locked[scope], entry, clock(), analyze))
        except InvalidInput as error:
            outcomes.append(error)
    return outcomes


def count_uses(connection: sa.Connection, counts: Mapping[str, int], now: datetime) -> None:
    theirs = sa.select(memories.c.space_id).distinct().where(among(memories.c.id, "ids"))
    spaces.lock_all(connection, set(connection.scalars(theirs, {"ids": counts})))
    used = memories.update().where(memories.c.id == sa.bindparam("used"))
    rows = [{"used": memory_id, "times": times} for memory_id, times in counts.items()]
    connection.execute(used.values(uses=memories.c.uses + sa.bindparam("times")), rows)
    earned = among(memories.c.id, "ids"), memories.c.inferred_from.is_not(None), memories.c.uses >= PROMOTING_USES
    promote = memories.update().where(*earned, memories.c.expires_at > now).values(expires_at=None)
    for memory_id, space in connection.execute(promote.returning(*memories.c["id", "space_id"]), {"ids": counts}).all():
        audit.record(connection, spaces.scope_of(connection, space), now, [("memory.promote", memory_id)])


def _audited(
    connection: sa.Connection, scope: Scope, space: int, entry: Entry, now: datetime, analyze: duplicates.Analyzer
) -> Written:
    written = _store(connection, space, entry, now, analyze)
    changes = [("memory.repeat" if written.duplicate else "memory.admit", written.id)]
    audit.record(connection, scope, now, changes + [("memory.supersede", old) for old in written.superseded])
    return written


def _store(connection: sa.Connection, space: int, entry: Entry, now: datetime, analyze: duplicates.Analyzer) -> Written:
    draft = entry.draft
    replaced = _own(connection, space, draft.supersedes)
    at = draft.occurred_at or now
    if draft.is_correction:
        _check_not_replaced(connection, replaced, max(at, now))
    twin = duplicates.find(connection, space, entry, at, now)
    # What is merged into a section of a document would be retired with its version.
    if twin and (twin.key == draft.key or not section_keys.is_section(twin.key)):
        version = duplicates.merge(connection, twin, draft, at, analyze)
        ended = succession.supersede(connection, replaced, version, at)
        outdated = twin.superseded_at is not None and twin.superseded_at <= now
        return Written(version.id, True, tuple(ended), outdated, duplicates.not_taken(twin, draft))

    if draft.key is not None and draft.occurred_at is not None:
        part_at_confirmation(connection, space, draft.key, at, replaced, now)
    version = _insert(connection, space, entry, at, now)
    ended = succession.supersede(connection, replaced, version, at)
    ended_by_key, successor = succession.take_place(connection, version)
    return Written(version.id, False, (*ended, *ended_by_key), successor is not None and successor.occurred_at <= now)


def _own(connection: sa.Connection, space: int, ids: Sequence[str]) -> list[int]:
    if not ids:
        return []
    statement = sa.select(memories.c.id, memories.c.seq, memories.c.space_id).where(
        memories.c.id.in_(ids), memories.c.forgotten_at.is_(None)
    )
    found = {row.id: row.seq for row in connection.execute(statement) if row.space_id == space}
    if unknown := [one for one in ids if one not in found]:
        problem = (
            f"{quoted(unknown[0])} is not the id of a memory of yours in this project. Use ids from memory_search."
        )
        raise InvalidInput("supersedes", problem)
    return list(found.values())


def _check_not_replaced(connection: sa.Connection, seqs: Sequence[int], by: datetime) -> None:
    if connection.scalar(sa.select(sa.exists().where(memories.c.seq.in_(seqs), memories.c.superseded_at <= by))):
        raise InvalidInput("id", "This memory has been replaced meanwhile. Correct its latest version instead.")


def row_of(space: int, entry: Entry, at: datetime, now: datetime, turn: int | None = None) -> dict[str, Any]:
    """A new row of `memories`."""
    draft = entry.draft
    # A leading letter keeps shells and JSON readers from taking an id for a number.
    new_id = "m" + base64.b32encode(secrets.token_bytes(10)).decode().lower()[:15]
    return {
        "id": new_id,
        "space_id": space,
        "shared": draft.shared,
        "occurred_at": at,
        "expires_at": draft.expires_at,
        "kind": draft.kind,
        "session": draft.session,
        "turn": turn,
        "speaker": draft.speaker,
        "confidence": draft.confidence,
        "source": draft.source,
        "uses": 0,
        "key": draft.key,
        "created_at": now,
        "fingerprint": entry.fingerprint,
        "length": len(draft.content),
        "inferred_from": draft.inferred_from,
        "metadata": draft.metadata or None,
        "content": draft.content,
    }


def _insert(connection: sa.Connection, space: int, entry: Entry, at: datetime, now: datetime) -> Version:
    draft = entry.draft
    turn = None if draft.session is None else make_turn(connection, space, draft.session, at)
    row = row_of(space, entry, at, now, turn)
    seq = connection.execute(_INSERT, row).scalar_one()
    labels.add(connection, space, seq, labels.TAG, draft.tags)
    labels.add(connection, space, seq, labels.PATTERN, draft.pattern_ids)
    if draft.shared:
        spaces.add_shelf(connection, space, shared=True)
    passages.add(connection, spaces.shelf_of(space, draft.shared), {seq: entry.passages}, entry.model)
    return Version(seq, row["id"], space, draft.key, at)


def make_turn(connection: sa.Connection, space: int, session: str, at: datetime) -> int:
    """A session is in order of time, then arrival. Only a turn that lands in the middle moves others."""
    given = {"space": space, "of_session": session, "at": at}
    last = connection.execute(_LAST_TURN_BY, given).first()
    if last is None or last.occurred_at <= at:
        return 0 if last is None else int(last.turn) + 1
    first = connection.execute(_FIRST_TURN, given).one()
    if at < first.occurred_at:
        return int(first.turn) - 1
    before: int = connection.execute(_LAST_TURN_BY.where(memories.c.occurred_at <= _AT), given).one().turn
    later = memories.update().where(_IN_SESSION, memories.c.turn > before).values(turn=memories.c.turn + 1)
    connection.execute(later, {"space": space, "of_session": session})
    return before + 1


def part_at_confirmation(
    connection: sa.Connection, space: int, key: str, at: datetime, replaced: Sequence[int], now: datetime
) -> None:
    """Make room for a late arrival between a value and a duplicate that confirmed it.

    The value keeps its id, and holds from that confirmation. A copy stands for the time before.
    """
    confirmed = confirmations.c.at
    statement = (
        sa.select(memories, confirmed)
        .join(confirmations)
        .where(memories.c.space_id == space, memories.c.key == key, memories.c.occurred_at <= at, confirmed > at)
        .where(memories.c.forgotten_at.is_(None), memories.c.seq.not_in(replaced), holds(confirmed))
    )
    row = connection.execute(statement.order_by(confirmed).limit(1)).first()
    if row is None:
        return
    draft = replace(draft_of(row, labels.read(connection, [row.seq])), session=None)
    copy = Entry(draft, row.fingerprint, passages.of_memory(connection, row.seq))
    earlier = _insert(connection, space, copy, row.occurred_at, now)
    connection.execute(memories.update().where(memories.c.seq == row.seq).values(occurred_at=row.at))
    before = confirmations.update().where(confirmations.c.memory_seq == row.seq, confirmed <= at)
    connection.execute(before.values(memory_seq=earlier.seq))
