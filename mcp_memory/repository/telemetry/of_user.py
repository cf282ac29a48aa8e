"""One user's telemetry: reading it out, and putting other names on it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa

from mcp_memory.repository import journals
from mcp_memory.repository.portable import among
from mcp_memory.repository.telemetry import tables
from mcp_memory.repository.telemetry.records import Admission, Request, Retrieval, Step


def _pages(connection: sa.Connection, table: sa.Table, user: str) -> Iterator[dict[str, Sequence[str]]]:
    [journal] = (one for one in journals.of(connection) if one.table is table)
    return ({"keys": keys} for keys in journal.keys_of(connection, user))


def requests(connection: sa.Connection, user: str) -> Iterator[Request]:
    request, step, retrieval, _ = tables.of(connection)
    own = len(request.c)
    whole = sa.select(request, *retrieval.c[Retrieval._fields]).outerjoin(retrieval).where(among(request.c.id, "keys"))
    their_steps = sa.select(step.c.request_id, *step.c[Step._fields]).where(among(step.c.request_id, "keys"))
    for page in _pages(connection, request, user):
        steps = defaultdict[str, list[Step]](list)
        for request_id, *fields in connection.execute(their_steps.order_by(*step.primary_key), page):
            steps[request_id].append(Step._make(fields))
        for row in connection.execute(whole.order_by(request.c.id), page).all():
            yield Request._make((*row[:own], steps[row.id], row.project and Retrieval._make(row[own:])))


def admissions(connection: sa.Connection, user: str) -> Iterator[Admission]:
    table = tables.of(connection).admission
    statement = sa.select(*table.c[Admission._fields]).where(among(table.c.id, "keys")).order_by(table.c.id)
    for page in _pages(connection, table, user):
        yield from map(Admission._make, connection.execute(statement, page).all())


def projects(connection: sa.Connection, user: str) -> set[str]:
    """Those that they searched, in which they may never have stored anything."""
    request, _, retrieval, _ = tables.of(connection)
    statement = sa.select(retrieval.c.project).distinct().where(among(retrieval.c.request_id, "keys"))
    return {one for page in _pages(connection, request, user) for one in connection.scalars(statement, page)}


def rename(connection: sa.Connection, user: str, alias: str, renamed: Mapping[str, str]) -> None:
    request, _, retrieval, admission = tables.of(connection)
    for table in (request, admission):
        for page in _pages(connection, table, user):
            connection.execute(table.update().where(among(table.c.id, "keys")).values(user_id=alias), page)
            if renamed and table is request:
                theirs = among(retrieval.c.request_id, "keys"), retrieval.c.project.in_(list(renamed))
                project = sa.case(dict(renamed), value=retrieval.c.project)
                connection.execute(retrieval.update().where(*theirs).values(project=project), page)
