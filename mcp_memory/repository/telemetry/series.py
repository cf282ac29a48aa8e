"""The numbers of the dashboards in deploy/grafana, by their titles, on either database. Only aggregates leave it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from mcp_memory.repository.telemetry import tables

Lines = dict[str, list[float | None]]  # a value for each bucket
Rows = list[dict[str, Any]]
Dashboard = dict[str, Lines | Rows]
_Column = sa.ColumnElement[Any]
_Join = tuple[sa.FromClause, _Column]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_COUNT = sa.func.count()


@dataclass(frozen=True, slots=True)
class Window:
    """Its buckets begin at multiples of `step`, which is whole seconds, so the first and the last may be partial."""

    since: datetime
    until: datetime
    step: timedelta

    @property
    def start(self) -> datetime:
        return self.since - (self.since - _EPOCH) % self.step

    @property
    def spans(self) -> list[timedelta]:
        """How much of each bucket is inside."""
        starts = (self.start + at * self.step for at in range((self.until - self.start) // self.step + 1))
        return [min(start + self.step, self.until) - max(start, self.since) for start in starts]


class _Events:
    """One table's rows in a window."""

    def __init__(self, connection: sa.Connection, window: Window, table: sa.Table, *conditions: _Column) -> None:
        self._connection, self._spans, self._table = connection, window.spans, table
        self._inside = table.c.created_at.between(window.since, window.until), *conditions
        self._is_sqlite = connection.dialect.name == "sqlite"
        # Written out, since Postgres would not know two parameters to be the same key to group by.
        start, step = int(window.start.timestamp()), int(window.step.total_seconds())
        self._bucket: _Column = sa.literal_column(
            f"(created_at / 1000000 - {start}) / {step}"
            if self._is_sqlite
            else f"floor((date_part('epoch', created_at) - {start}) / {step})::int"
        )

    def _select(self, *columns: _Column) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).select_from(self._table).where(*self._inside)

    def rows(
        self,
        keys: list[_Column],
        figures: dict[str, _Column],
        heaviest: _Column = _COUNT,
        join: _Join | None = None,
    ) -> Rows:
        statement = self._select(*keys, *(figure.label(name) for name, figure in figures.items()))
        if join is not None:
            statement = statement.join(*join)
        ordered = statement.group_by(*keys).order_by(heaviest.desc(), *keys)
        return [dict(row) for row in self._connection.execute(ordered).mappings()]

    def lines(self, **figures: _Column) -> Lines:
        statement = self._select(self._bucket, *figures.values()).group_by(self._bucket)
        found = {at: values for at, *values in self._connection.execute(statement)}
        return {
            name: [found[at][place] if at in found else None for at in range(len(self._spans))]
            for place, name in enumerate(figures)
        }

    def rates(self, per: timedelta, **amounts: _Column) -> Lines:
        return {
            name: [(one or 0) * (per / span) if span else None for one, span in zip(line, self._spans, strict=True)]
            for name, line in self.lines(**amounts).items()
        }

    def p95_by(self, key: _Column, value: _Column, *only: _Column) -> dict[Any, float]:
        """By nearest rank."""
        if self._is_sqlite:
            rank = sa.func.cume_dist().over(partition_by=key, order_by=value)
            ranked = self._select(key.label("key"), value.label("value"), rank.label("rank")).where(*only).subquery()
            key = ranked.c.key
            statement = sa.select(key, sa.func.min(ranked.c.value)).where(ranked.c.rank >= 0.95)
        else:
            statement = self._select(key, sa.func.percentile_disc(0.95).within_group(value)).where(*only)
        return {row[0]: row[1] for row in self._connection.execute(statement.group_by(key))}

    def p95_line(self, value: _Column, *only: _Column) -> list[float | None]:
        found = self.p95_by(self._bucket, value, *only)
        return [found.get(at) for at in range(len(self._spans))]


def _share(condition: _Column) -> _Column:
    return sa.cast(sa.func.avg(sa.case((condition, 1), else_=0)), sa.Double)


def dashboards(connection: sa.Connection, window: Window) -> dict[str, Dashboard]:
    return {
        "Router Overview": _requests(connection, window),
        "Steward Health": _admissions(connection, window),
        "Retrieval Quality": _retrievals(connection, window),
    }


def _requests(connection: sa.Connection, window: Window) -> Dashboard:
    request, step, _, _ = tables.of(connection)
    name, outcome, took, spent = request.c.name, request.c.outcome, request.c.duration_ms, step.c.duration_ms
    by_tool, by_router = request.c.source == "tool", request.c.source == "router"
    is_error = outcome.in_(("refused", "failed"))
    errors, failures = _share(is_error), _share(outcome == "failed")
    every, wrong = _Events(connection, window, request), _Events(connection, window, request, is_error)
    by_name = every.rows([name], {"requests": _COUNT, "error rate": errors, "failure rate": failures})
    p95_by_name = every.p95_by(name, took)
    return {
        "Requests a second": every.rates(
            timedelta(seconds=1), total=_COUNT, tools=_COUNT.filter(by_tool), router=_COUNT.filter(by_router)
        ),
        "Error rate": every.lines(errors=errors, failures=failures),
        "p95 latency": {
            "overall": every.p95_line(took),
            "tools": every.p95_line(took, by_tool),
            "router": every.p95_line(took, by_router),
        },
        "Requests by tool and route": [row | {"p95": p95_by_name.get(row["name"])} for row in by_name],
        "Errors by cause": wrong.rows([name, outcome, request.c.error], {"requests": _COUNT}),
        "Time by step": every.rows(
            [name, step.c.name.label("step")],
            {"runs": _COUNT, "mean": sa.func.avg(spent), "longest": sa.func.max(spent)},
            heaviest=sa.func.sum(spent),
            join=(step, step.c.request_id == request.c.id),
        ),
    }


def _admissions(connection: sa.Connection, window: Window) -> Dashboard:
    admission = tables.of(connection).admission
    lag, stored = admission.c.lag_ms, sa.func.sum(admission.c.fragments)
    by_steward, by_tool = admission.c.source == "steward", admission.c.source == "tool"
    every = _Events(connection, window, admission)
    return {
        "Admission lag": {"steward": every.p95_line(lag, by_steward), "tools": every.p95_line(lag, by_tool)},
        "Fragments a minute": every.rates(
            timedelta(minutes=1), total=stored, steward=stored.filter(by_steward), tools=stored.filter(by_tool)
        ),
        "Admissions by outcome": every.rows(
            [admission.c.source, admission.c.outcome],
            {"admissions": _COUNT, "fragments": stored, "longest lag": sa.func.max(lag)},
        ),
    }


def _retrievals(connection: sa.Connection, window: Window) -> Dashboard:
    request, _, retrieval, _ = tables.of(connection)
    zero, empty = _share(retrieval.c.candidates == 0), _share(retrieval.c.chosen == 0)
    each = sa.func.json_each if connection.dialect.name == "sqlite" else sa.func.jsonb_each_text
    reasons = each(retrieval.c.dropped).table_valued("key", "value")
    dropped = sa.func.sum(sa.cast(reasons.c.value, sa.Integer))
    queried = _Events(connection, window, retrieval, retrieval.c.candidates.is_not(None))
    rates = queried.lines(zero=zero, empty=empty)
    return {
        "Zero-candidate rate": {"retrievals": rates["zero"]},
        "Empty rate": {"retrievals": rates["empty"]},
        "Degraded share": _Events(connection, window, request).lines(requests=_share(request.c.degraded)),
        "Retrievals by tool and route": queried.rows(
            [request.c.name],
            {"retrievals": _COUNT, "zero-candidate rate": zero, "empty rate": empty},
            join=(request, request.c.id == retrieval.c.request_id),
        ),
        "Dropped by reason": _Events(connection, window, retrieval).rows(
            [reasons.c.key.label("reason")],
            {"dropped": dropped, "retrievals": _COUNT},
            heaviest=dropped,
            join=(reasons, sa.true()),
        ),
    }
