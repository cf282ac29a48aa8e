"""The one rule for who sees which memory, and when. Every read goes through it."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from mcp_memory.repository.portable import Moment, among, checked_by_row, in_result, unindexed
from mcp_memory.repository.records import Filter, View
from mcp_memory.repository.schema import labels, memories


class Shape(NamedTuple):
    """Which parts of a filter are in use. Statements are built once for each shape."""

    kinds: bool = False
    tags: bool = False
    session: bool = False
    since: bool = False
    until: bool = False


def shape_of(wanted: Filter) -> Shape:
    return Shape(*map(bool, (wanted.kinds, wanted.tags, wanted.session, wanted.since, wanted.until)))


def reach(view: View) -> dict[str, Any]:
    """The parameters of `readable`."""
    return {"own": view.own, "spaces": view.spaces}


def parameters(view: View, wanted: Filter) -> dict[str, Any]:
    """The parameters of `visible` and `newest_visible`."""
    tags = set(wanted.tags)
    return reach(view) | {
        "others": [space for space in view.spaces if space != view.own],
        "as_of": wanted.as_of,
        "kinds": wanted.kinds,
        "tags": tags,
        "tag_count": len(tags),
        "session": wanted.session,
        "since": wanted.since,
        "until": wanted.until,
    }


def readable(*, by_id: bool, rows: sa.FromClause = memories) -> sa.ColumnElement[bool]:
    """The caller's own or shared with them, and not forgotten, whether or not it still holds.

    `by_id` is for statements that already know their rows. It hides the space and the index of unforgotten rows from
    the planner, which would otherwise walk one of them to find those rows.
    """
    space = unindexed(rows.c.space_id) if by_id else rows.c.space_id
    is_kept = rows.c.forgotten_at.is_(None)
    return sa.and_(
        among(space, "spaces"),
        (space == sa.bindparam("own")) | rows.c.shared,
        checked_by_row(is_kept) if by_id else is_kept,
    )


def holds(moment: sa.ColumnElement[Any], rows: sa.FromClause = memories) -> sa.ColumnElement[bool]:
    """It had begun by then, and had been neither replaced nor outlived."""
    return sa.and_(
        rows.c.occurred_at <= moment,
        rows.c.superseded_at.is_(None) | (rows.c.superseded_at > moment),
        rows.c.expires_at.is_(None) | (rows.c.expires_at > moment),
    )


def visible(shape: Shape, *, by_id: bool) -> sa.ColumnElement[bool]:
    return readable(by_id=by_id or shape.tags) & _is_wanted(shape, by_id)


def _is_wanted(shape: Shape, by_id: bool) -> sa.ColumnElement[bool]:
    conditions = [holds(sa.bindparam("as_of", type_=Moment))]
    if shape.kinds:
        conditions.append(among(memories.c.kind, "kinds"))
    if shape.session:
        conditions.append(memories.c.session == sa.bindparam("session"))
    if shape.since:
        conditions.append(memories.c.occurred_at >= sa.bindparam("since"))
    if shape.until:
        conditions.append(memories.c.occurred_at <= sa.bindparam("until"))
    if shape.tags:
        conditions.append(_has_every_tag(by_id))
    return sa.and_(*conditions)


def _has_every_tag(by_id: bool) -> sa.ColumnElement[bool]:
    tags = labels.alias("wanted_tags")
    matching = (tags.c.type == "tag", among(tags.c.value, "tags"))
    wanted = sa.bindparam("tag_count", type_=sa.Integer)
    if by_id:
        count = sa.select(sa.func.count()).where(tags.c.memory_seq == memories.c.seq, *matching)
        return count.scalar_subquery() == wanted
    tagged = sa.select(tags.c.memory_seq).where(among(tags.c.space_id, "spaces"), *matching).group_by(tags.c.memory_seq)
    return in_result(memories.c.seq, tagged.having(sa.func.count() == wanted))


def newest_visible(statement: sa.Select[int], shape: Shape) -> sa.Select[int]:
    """The first `most` rows of a statement over memories, newest first.

    `readable` is taken in its two halves, own and shared, since an index is in order of time only within one space.
    """
    order = memories.c["occurred_at", "seq"]
    own, most = sa.bindparam("own", type_=sa.BigInteger), sa.bindparam("most", type_=sa.Integer)
    timed = statement.add_columns(order[0].label("at"), order[1].label("arrival"))
    timed = timed.where(memories.c.forgotten_at.is_(None), _is_wanted(shape, by_id=False))
    timed = timed.order_by(*(column.desc() for column in order)).limit(most)
    space = unindexed(memories.c.space_id) if shape.tags else memories.c.space_id
    ours, theirs = timed.where(space == own), timed.where(among(space, "others"), memories.c.shared)
    both = sa.union_all(sa.select(ours.subquery()), sa.select(theirs.subquery())).subquery()
    return sa.select(both.c[0]).order_by(both.c.at.desc(), both.c.arrival.desc()).limit(most)
