"""What a window of telemetry adds up to, over all users."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from mcp_memory.repository.telemetry import tables


class Alike(NamedTuple):
    """Requests to one tool or route that ended in one way."""

    name: str
    outcome: str
    error: str | None
    degraded: bool
    requests: int


class Summary(NamedTuple):
    alike: Sequence[Alike]
    p95_ms: float | None
    p95_ms_by_name: Mapping[str, float]
    retrievals: int  # those with a query
    zero_candidate: int
    empty: int
    admissions: int
    fragments: int
    lag_p95_ms: float | None


def p95_rank(count: Any) -> Any:
    """The nearest rank, from 1, as `percentile_disc` takes it. `count` is a number or a column."""
    return (95 * count + 99) // 100


def since(connection: sa.Connection, start: datetime) -> Summary:
    request, _, retrieval, admission = tables.of(connection)
    ending, count = request.c[Alike._fields[:-1]], sa.func.count()
    rows = connection.execute(sa.select(*ending, count).where(request.c.created_at >= start).group_by(*ending))
    alike = list(map(Alike._make, rows))

    def p95(column: sa.Column[float], among: int, *only: sa.ColumnElement[bool]) -> float | None:
        # From the top, so that only a twentieth of the rows is kept in order.
        slowest = sa.select(column).where(column.table.c.created_at >= start, *only).order_by(column.desc())
        return connection.scalar(slowest.offset(among - p95_rank(among)).limit(1)) if among else None

    duration, names = request.c.duration_ms, {one.name for one in alike}
    by_name = {
        name: p95(duration, sum(one.requests for one in alike if one.name == name), request.c.name == name) or 0
        for name in names
    }
    found = sa.select(count, count.filter(retrieval.c.candidates == 0), count.filter(retrieval.c.chosen == 0))
    retrieved = connection.execute(found.where(retrieval.c.created_at >= start, retrieval.c.candidates.is_not(None)))
    retrievals, zero_candidate, empty = retrieved.one()
    stored = sa.select(count, sa.func.sum(admission.c.fragments)).where(admission.c.created_at >= start)
    admissions, fragments = connection.execute(stored).one()
    overall, lag = p95(duration, sum(one.requests for one in alike)), p95(admission.c.lag_ms, admissions)
    return Summary(alike, overall, by_name, retrievals, zero_candidate, empty, admissions, fragments or 0, lag)
