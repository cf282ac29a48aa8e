"""Reading one request back."""

from collections.abc import Sequence

import sqlalchemy as sa

from mcp_memory.repository.telemetry import tables
from mcp_memory.repository.telemetry.records import Request, Retrieval, Step


def last_retrieving(
    connection: sa.Connection, user: str, projects: Sequence[str], request_id: str | None
) -> Request | None:
    """The user's last search or context, or the one with that id. No projects means all of them."""
    request, step, retrieval, _ = tables.of(connection)
    statement = sa.select(request, *retrieval.c[Retrieval._fields]).join(retrieval).where(request.c.user_id == user)
    if projects:
        statement = statement.where(retrieval.c.project.in_(projects))
    if request_id:
        statement = statement.where(request.c.id == request_id)
    if (row := connection.execute(statement.order_by(request.c.id.desc()).limit(1)).first()) is None:
        return None
    steps = sa.select(*step.c[Step._fields]).where(step.c.request_id == row.id).order_by(step.c.position)
    own = len(request.c)
    return Request._make((*row[:own], list(map(Step._make, connection.execute(steps))), Retrieval._make(row[own:])))
