"""Spaces: one user's part of one project."""

from collections.abc import Collection

import sqlalchemy as sa

from mcp_memory.repository import departures
from mcp_memory.repository.portable import among, upsert
from mcp_memory.repository.records import Placement, Scope, VectorSet, View
from mcp_memory.repository.schema import placements, shelves, spaces, vector_sets

_IN_PROJECT = spaces.c.project == sa.bindparam("project")
_IS_OWN = spaces.c.user_id == sa.bindparam("user")
_LOCK = sa.select(spaces.c.id).where(_IN_PROJECT, _IS_OWN).with_for_update(key_share=True)
_SHELVES = (
    sa.select(
        *spaces.c["id", "user_id"],
        *shelves.c["id", "passages", "words"],
        *vector_sets.c["id", "model", "size", "revision"],
        *placements.c["index_name", "tenant", "revision"],
    )
    .select_from(spaces.join(shelves).outerjoin(vector_sets).outerjoin(placements))
    .where(_IN_PROJECT, shelves.c.passages > 0)
)
# Apart, since with OR the planner would visit every user of the project.
_VIEW = sa.union_all(_SHELVES.where(_IS_OWN), _SHELVES.where(~_IS_OWN, shelves.c.shared))


def is_of(scope: Scope) -> sa.ColumnElement[bool]:
    """Picks the caller's own space."""
    return sa.and_(spaces.c.user_id == scope.user, spaces.c.project == scope.project)


def shelf_of(space: int, shared: bool) -> int:
    return 2 * space + shared


def lock(connection: sa.Connection, scope: Scope) -> int | None:
    """The caller's own space, if they have one, held against other writers until the transaction ends."""
    space: int | None = connection.scalar(_LOCK, {"project": scope.project, "user": scope.user})
    return space


def lock_or_create(connection: sa.Connection, scope: Scope) -> int:
    while (space := lock(connection, scope)) is None:
        insert = upsert(connection.dialect.name, spaces).on_conflict_do_nothing().returning(spaces.c.id)
        if (new := connection.scalar(insert, {"project": scope.project, "user_id": scope.user})) is not None:
            add_shelf(connection, new, shared=False)
    if scope.began is not None:
        departures.check_none_since(connection, scope.user, scope.began)
    return space


def add_shelf(connection: sa.Connection, space: int, *, shared: bool) -> None:
    """The shared one waits for its first memory, so that a search visits only those users who share."""
    row = {"id": shelf_of(space, shared), "space_id": space, "shared": shared, "passages": 0, "words": 0}
    connection.execute(upsert(connection.dialect.name, shelves).on_conflict_do_nothing(), row)


def lock_by_id(connection: sa.Connection, space: int) -> None:
    connection.execute(sa.select(spaces.c.id).where(spaces.c.id == space).with_for_update(key_share=True))


def lock_all(connection: sa.Connection, ids: Collection[int]) -> None:
    """By user and project, as an import must for spaces that have no id yet. Another order would deadlock with it."""
    named = sa.select(*spaces.c["user_id", "project", "id"]).where(among(spaces.c.id, "ids"))
    for *_, space in sorted(connection.execute(named, {"ids": ids})):
        lock_by_id(connection, space)


def scope_of(connection: sa.Connection, space: int) -> Scope:
    return Scope(*connection.execute(sa.select(spaces.c.user_id, spaces.c.project).where(spaces.c.id == space)).one())


def view(connection: sa.Connection, scope: Scope) -> View:
    rows = connection.execute(_VIEW, {"project": scope.project, "user": scope.user}).all()
    sizes = {row[2]: row[3:5] for row in rows}
    sets: dict[tuple[int, str, int, int], list[Placement]] = {row[5:9]: [] for row in rows if row[5] is not None}
    for row in rows:
        if row[9] is not None:
            sets[row[5:9]].append(Placement(*row[9:]))
    return View(
        own=next((row[0] for row in rows if row[1] == scope.user), None),
        spaces=tuple({row[0] for row in rows}),
        shelves=tuple(sizes),
        passages=sum(size[0] for size in sizes.values()),
        words=sum(size[1] for size in sizes.values()),
        vector_sets=tuple(VectorSet(*one, tuple(placed)) for one, placed in sets.items()),
    )
