"""Listing exchanges, and reading their entries out."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from mcp_memory.repository.ledger.records import Entry, Selection
from mcp_memory.repository.paging import by_size
from mcp_memory.repository.portable import among, checked_by_row
from mcp_memory.repository.schema import ledger

_PAGE = 2000
_IS_ENTRY = ledger.c.position >= 0


class Summary(NamedTuple):
    exchange: str
    began: datetime
    user: str
    kind: str
    via: str
    session: str | None
    request_id: str | None
    name: str | None
    entries: int
    bytes: int
    trouble: str | None


def _times(wanted: Selection) -> list[sa.ColumnElement[bool]]:
    since = [ledger.c.began >= wanted.since] if wanted.since else []
    return since + ([ledger.c.began <= wanted.until] if wanted.until else [])


def _conditions(wanted: Selection) -> list[sa.ColumnElement[bool]]:
    """With the times kept from the planner, so that every page is read in the order of exchanges."""
    conditions = [_IS_ENTRY, checked_by_row(sa.and_(sa.true(), *_times(wanted)))]
    if wanted.user is not None:
        conditions.append(ledger.c.user_id == wanted.user)
    if wanted.kind is not None:
        conditions.append(ledger.c.kind == wanted.kind)
    if wanted.id is not None:
        other = ledger.alias()
        named = (
            sa.select(other.c.exchange).where(one == wanted.id) for one in other.c["exchange", "session", "request_id"]
        )
        conditions.append(ledger.c.exchange.in_(sa.union(*named)))
    return conditions


def _ends(connection: sa.Connection, wanted: Selection) -> tuple[str, str]:
    """No exchange of the wanted times lies outside these."""
    if not (times := _times(wanted)):
        return "", "~"
    ends = sa.select(sa.func.min(ledger.c.exchange), sa.func.max(ledger.c.exchange)).where(*times)
    first, last = connection.execute(ends).one()
    return first or "", last or ""


def _between(first: str, last: str) -> sa.ColumnElement[bool]:
    # Postgres's BETWEEN does not take the collation that these parameters have.
    return (ledger.c.exchange >= first) & (ledger.c.exchange <= last)


def newest(connection: sa.Connection, wanted: Selection, most: int) -> list[Summary]:
    """The newest first."""
    found = sa.select(ledger.c.exchange).distinct().where(*_conditions(wanted), _between(*_ends(connection, wanted)))
    keys = connection.scalars(found.order_by(ledger.c.exchange.desc()).limit(most)).all()
    shared = ledger.c["exchange", "began", "user_id", "kind", "via"]
    statement = sa.select(
        *shared,
        *map(sa.func.max, ledger.c["session", "request_id"]),
        sa.func.max(sa.case((ledger.c.position == 0, ledger.c.name))),
        sa.func.count(),
        sa.func.sum(sa.func.length(ledger.c.body)),
        sa.func.max(sa.case((ledger.c.type.in_(["error", "invalid", "broken", "lost"]), ledger.c.type))),
    )
    statement = statement.where(among(ledger.c.exchange, "keys"), _IS_ENTRY).group_by(*shared)
    return list(map(Summary._make, connection.execute(statement.order_by(ledger.c.exchange.desc()), {"keys": keys})))


def entries(connection: sa.Connection, wanted: Selection) -> Iterator[Entry]:
    """The oldest exchange first. For use within one snapshot."""
    order = ledger.c["exchange", "position"]
    place, (first, last) = sa.tuple_(*order), _ends(connection, wanted)
    whole = sa.select(*ledger.c[Entry._fields]).where(*_conditions(wanted)).order_by(*order)
    sizes, done = whole.with_only_columns(*order, sa.func.length(ledger.c.body)).limit(_PAGE), (first, -1)
    while page := connection.execute(sizes.where(_between(done[0], last), place > done)).all():
        for places in by_size(((row.exchange, row.position), row[2]) for row in page):
            some = whole.where(_between(done[0], places[-1][0]), place > done, place <= places[-1])
            yield from map(Entry._make, connection.execute(some).all())
            done = places[-1]
