"""How the admission queue stands, over all users."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from mcp_memory.repository.jobs import DONE, FAILED
from mcp_memory.repository.schema import jobs


class Waiting(NamedTuple):
    queued: int  # those that are running included
    oldest: datetime | None

    def age(self, now: datetime) -> timedelta:
        return max(now - (self.oldest or now), timedelta())


class Ended(NamedTuple):
    failed: int
    last_done: datetime | None


def waiting(connection: sa.Connection) -> Waiting:
    statement = sa.select(sa.func.count(), sa.func.min(jobs.c.created_at)).where(jobs.c.due_at.is_not(None))
    return Waiting._make(connection.execute(statement).one())


def ended(connection: sa.Connection, since: datetime) -> Ended:
    failed = sa.func.count().filter(jobs.c.status == FAILED, jobs.c.finished_at >= since)
    last_done = sa.func.max(jobs.c.finished_at).filter(jobs.c.status == DONE)
    return Ended._make(connection.execute(sa.select(failed, last_done)).one())
