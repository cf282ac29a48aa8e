"""The console's sessions that were ended early, so that no replica takes a copy of their cookie."""

from datetime import datetime

import sqlalchemy as sa

from mcp_memory.repository.portable import upsert
from mcp_memory.repository.schema import sign_outs


def record(connection: sa.Connection, session: str, now: datetime, until: datetime) -> None:
    connection.execute(sign_outs.delete().where(sign_outs.c.until < now))
    insert = upsert(connection.dialect.name, sign_outs).on_conflict_do_nothing()
    connection.execute(insert, {"session": session, "until": until})


def has(connection: sa.Connection, session: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(sign_outs.c.session == session))))
