"""Restoring memories: exactly as they were among themselves, and by admission's rules where they meet others."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from mcp_memory.repository import duplicates, labels, passages, spaces, succession, writes
from mcp_memory.repository.marks import Marks
from mcp_memory.repository.portable import Row, among, upsert
from mcp_memory.repository.records import Scope
from mcp_memory.repository.restoring import ids
from mcp_memory.repository.restoring.records import DUPLICATE, STORED, Memory, Restored, Supersession
from mcp_memory.repository.schema import confirmations, memories, supersessions
from mcp_memory.repository.succession import VERSION, Version

_MIXED = -1

_IN_SPACE = memories.c.space_id == sa.bindparam("space")
_STATE = sa.select(*memories.c[Version._fields], *memories.c["superseded_at", "forgotten_at"])
_BY_ID = _STATE.where(among(memories.c.id, "ids"))
_BY_SEQ = _STATE.where(_IN_SPACE, memories.c.seq == sa.bindparam("seq"))
_MEMBERS = {
    column: sa.select(memories.c.seq).where(_IN_SPACE, memories.c[column] == sa.bindparam("name"))
    for column in ("key", "session")
}
_HAS_UNENDED = sa.select(
    _MEMBERS["key"].where(memories.c.superseded_at.is_(None), memories.c.forgotten_at.is_(None)).exists()
)
_TWINS = (
    sa.select(
        *memories.c[Version._fields],
        *memories.c["expires_at", "superseded_at", "forgotten_at", "confidence", "shared", "inferred_from"],
        *memories.c["created_at", "uses", "kind"],
    )
    .where(_IN_SPACE, memories.c.fingerprint == sa.bindparam("fingerprint"))
    .order_by(memories.c.forgotten_at.is_not(None), memories.c.seq)
)
_INSERT = memories.insert().returning(memories.c.seq)


class _Found(NamedTuple):
    id: str
    row: Row | None  # if the space has it


class Memories:
    """One run's. A space is None only in a dry run, when it is yet to be made.

    The marks:
        origin, seq             of a row that is known to be one of the lines
        group, space, …         a key's or session's origin, or _MIXED if it has several
        merged, space, id       the row that the store had already, and that stands for a line
        claimed, seq            1 if the row stands for a line
        awaited, space, id      the last row that named this successor before it came
        also waiting, seq       the one that named it before that
    """

    def __init__(self, marks: Marks, analyze: duplicates.Analyzer, now: datetime, *, dry_run: bool) -> None:
        self._marks, self._analyze, self._now, self._dry_run = marks, analyze, now, dry_run
        self._origins: dict[str, int] = {}
        self._forgotten: dict[str, set[str]] = {}

    def add(self, connection: sa.Connection, space: int | None, memory: Memory) -> Restored:
        own_id, row = self._find(connection, space, memory.scope, memory.id)
        if row is not None:
            if row.superseded_at == memory.superseded_at:
                self._marks["origin", row.seq] = self._origin(memory)
            return Restored("duplicate", own_id)
        if memory.forgotten_at is None and own_id in self._forgotten_by(connection, memory.scope.user):
            return DUPLICATE  # and purged since
        if space is not None and (twin := self._twin(connection, space, memory)):
            if not self._dry_run:
                self._merge(connection, twin, memory)
            self._marks["merged", space, memory.id] = twin.seq
            self._marks["claimed", twin.seq] = 1
            return Restored("duplicate", twin.id)
        if space is not None and not self._dry_run:
            self._insert(connection, space, own_id, memory)
        return Restored("stored", own_id)

    def link(self, connection: sa.Connection, space: int | None, link: Supersession) -> Restored:
        old, new = (self._find(connection, space, link.scope, one).row for one in (link.old, link.new))
        if old is None or new is None:
            return STORED if self._dry_run else Restored("rejected", note="One of its two memories is not there.")
        known = sa.exists().where(supersessions.c.old_seq == old.seq, supersessions.c.new_seq == new.seq)
        if old.seq == new.seq or connection.scalar(sa.select(known)):
            return DUPLICATE
        if not self._dry_run:
            connection.execute(supersessions.insert(), {"old_seq": old.seq, "new_seq": new.seq, "at": link.at})
            if new.forgotten_at is None or new.forgotten_at >= link.at:
                succession.supersede(connection, [old.seq], Version(*new[: len(Version._fields)]), link.at)
        return STORED

    def _find(self, connection: sa.Connection, space: int | None, scope: Scope, given: str) -> _Found:
        merged = space is not None and self._marks["merged", space, given]
        if merged and (twin := connection.execute(_BY_SEQ, {"seq": merged, "space": space}).first()):
            return _Found(twin.id, twin)
        candidates = ids.candidates(given, scope.user, scope.project)
        rows = connection.execute(_BY_ID, {"ids": candidates}).all()
        if own := next((row for row in rows if row.space_id == space), None):
            return _Found(own.id, own)
        return _Found(ids.first_free(candidates, [row.id for row in rows]), None)

    def _origin(self, memory: Memory) -> int:
        """As a number from 1."""
        return self._origins.setdefault(memory.origin, len(self._origins) + 1)

    def _forgotten_by(self, connection: sa.Connection, user: str) -> set[str]:
        if user not in self._forgotten:
            self._forgotten[user] = ids.ended(connection, user, "memory.forget", "memory.restore")
        return self._forgotten[user]

    def _twin(self, connection: sa.Connection, space: int, memory: Memory) -> Row | None:
        """What the store had already that says the same. Two lines of one space are never made one."""
        if memory.forgotten_at is not None:
            return None
        draft, origin = memory.entry.draft, self._origin(memory)
        for twin in connection.execute(_TWINS, {"space": space, "fingerprint": memory.entry.fingerprint}).all():
            is_free = self._marks["origin", twin.seq] != origin and not self._marks["claimed", twin.seq]
            if is_free and duplicates.may_merge(twin, draft) and _says_the_same(twin, memory):
                adopts_key = twin.key is None and draft.key is not None and twin.forgotten_at is None
                if not (adopts_key and connection.scalar(duplicates.has_values(space, draft.key))):
                    return twin
        return None

    def _merge(self, connection: sa.Connection, twin: Row, memory: Memory) -> None:
        waiting = self._marks["awaited", twin.space_id, memory.id]
        while waiting:
            connection.execute(memories.update().where(memories.c.seq == waiting).values(superseded_by=twin.id))
            # Always an earlier row, unless SQLite has given a purged one's number to another.
            waiting = earlier if (earlier := self._marks["also waiting", waiting]) < waiting else 0
        if twin.forgotten_at is not None:
            return
        draft = memory.entry.draft
        duplicates.merge(connection, twin, draft, memory.occurred_at, self._analyze)
        _confirm(connection, twin.seq, [at for at in memory.confirmed_at if at > twin.occurred_at])
        # Not their sum, which would grow with each rerun.
        connection.execute(memories.update().where(memories.c.seq == twin.seq).values(uses=max(twin.uses, memory.uses)))

    def _insert(self, connection: sa.Connection, space: int, own_id: str, memory: Memory) -> None:
        draft, at, is_live = memory.entry.draft, memory.occurred_at, memory.forgotten_at is None
        key = draft.key if is_live and draft.key and self._contests(connection, space, memory, draft.key) else None
        if key is not None:
            writes.part_at_confirmation(connection, space, key, at, (), self._now)
        successor = self._find(connection, space, memory.scope, memory.superseded_by) if memory.superseded_by else None
        row = writes.row_of(space, memory.entry, at, memory.created_at, self._turn(connection, space, memory))
        row |= {name: getattr(memory, name) for name in ("superseded_at", "forgotten_at", "uses")}
        row |= {"id": own_id, "superseded_by": successor and successor.id}
        seq = connection.execute(_INSERT, row).scalar_one()
        self._marks["origin", seq] = self._origin(memory)
        if memory.superseded_by and successor and successor.row is None:
            awaited = "awaited", space, memory.superseded_by
            self._marks["also waiting", seq] = self._marks[awaited]
            self._marks[awaited] = seq
        labels.add(connection, space, seq, labels.TAG, draft.tags)
        labels.add(connection, space, seq, labels.PATTERN, draft.pattern_ids)
        _confirm(connection, seq, memory.confirmed_at)
        if draft.shared:
            spaces.add_shelf(connection, space, shared=True)
        if is_live:
            passages.add(connection, spaces.shelf_of(space, draft.shared), {seq: memory.entry.passages}, None)
        if key is not None:
            self._take_place(connection, Version(seq, own_id, space, key, at), memory)

    def _contests(self, connection: sa.Connection, space: int, memory: Memory, key: str) -> bool:
        """Whether the key has values against which the line's own end was not worked out."""
        if self._is_mixed(connection, space, self._origin(memory), "key", key):
            return True
        return memory.superseded_at is None and bool(connection.scalar(_HAS_UNENDED, {"space": space, "name": key}))

    def _take_place(self, connection: sa.Connection, version: Version, memory: Memory) -> None:
        same_key = VERSION.where(memories.c.space_id == version.space_id, memories.c.key == version.key)
        if memory.confirmed_at and version.key:
            # A value that the line went on to confirm outlasts whatever was said in between.
            at = memories.c.occurred_at
            between = same_key.where(at > version.occurred_at, at < max(memory.confirmed_at))
            if last := connection.execute(between.order_by(at.desc()).limit(1)).first():
                writes.part_at_confirmation(connection, version.space_id, version.key, last.occurred_at, (), self._now)
        for row in connection.execute(same_key.where(memories.c.seq >= version.seq)).all():
            succession.take_place(connection, Version(*row))

    def _turn(self, connection: sa.Connection, space: int, memory: Memory) -> int | None:
        if (session := memory.entry.draft.session) is None:
            return None
        if memory.turn is not None and not self._is_mixed(connection, space, self._origin(memory), "session", session):
            return memory.turn
        self._marks["group", space, "session", session] = _MIXED
        return writes.make_turn(connection, space, session, memory.occurred_at)

    def _is_mixed(self, connection: sa.Connection, space: int, origin: int, column: str, name: str) -> bool:
        group = "group", space, column, name
        if known := self._marks[group]:
            is_alone = known == origin
        else:
            members = connection.scalars(_MEMBERS[column], {"space": space, "name": name}).all()
            is_alone = all(self._marks["origin", seq] == origin for seq in members)
        self._marks[group] = origin if is_alone else _MIXED
        return not is_alone


def _says_the_same(twin: Row, memory: Memory) -> bool:
    """Judged by their own times and not today's, so that a rerun after a correction still finds the pair."""
    draft, at = memory.entry.draft, memory.occurred_at
    if twin.forgotten_at is not None and twin.forgotten_at < memory.created_at:
        return False  # it was said anew
    # A document's sections are retired by their keys, and would take with them whatever they were merged with.
    if twin.key != draft.key and ((twin.key and draft.key) or "reference" in (twin.kind, draft.kind)):
        return False
    if twin.occurred_at == at or draft.kind == "episode":
        return bool(twin.occurred_at == at)
    if memory.superseded_at is not None or any(end and end <= at for end in (twin.superseded_at, twin.expires_at)):
        return False
    if twin.occurred_at < at:
        return True
    # A key may have had another value in between, and what is dated ahead does not hold yet.
    was_said = twin.occurred_at <= twin.created_at
    return draft.key is None and was_said and (draft.expires_at is None or draft.expires_at > twin.occurred_at)


def _confirm(connection: sa.Connection, seq: int, times: Sequence[datetime]) -> None:
    if times:
        insert = upsert(connection.dialect.name, confirmations).on_conflict_do_nothing()
        connection.execute(insert, [{"memory_seq": seq, "at": at} for at in times])
