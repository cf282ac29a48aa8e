"""One import of an export. Each batch is a transaction, and can be given again."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from mcp_memory.errors import InvalidInput
from mcp_memory.repository import audit, schema, spaces
from mcp_memory.repository.duplicates import Analyzer
from mcp_memory.repository.marks import Marks
from mcp_memory.repository.records import Scope
from mcp_memory.repository.restoring import operations, records
from mcp_memory.repository.restoring.memories import Memories
from mcp_memory.repository.restoring.records import InSpace, Outcome, Record, Restored
from mcp_memory.repository.restoring.sessions import Sessions
from mcp_memory.repository.scratch import Scratch


class Restoration:
    """A dry run only reads."""

    def __init__(self, scratch: Scratch, analyze: Analyzer, now: datetime, *, dry_run: bool) -> None:
        self._now, self._dry_run = now, dry_run
        marks = Marks(scratch)
        self._memories = Memories(marks, analyze, now, dry_run=dry_run)
        self._sessions = Sessions(marks, now, dry_run=dry_run)
        self._log: operations.AuditLog | None = None

    def survey(self, connection: sa.Connection) -> None:
        """Needed before audit rows are added. It reads the whole log, so it is apart from any write."""
        self._log = self._log or operations.AuditLog(connection)

    def announce(self, connection: sa.Connection, extent: str, user: str | None) -> None:
        audit.record_operation(connection, self._now, "store.import", extent, user)

    def add_all(self, connection: sa.Connection, batch: Sequence[Record]) -> list[Outcome]:
        # In the order in which every writer locks them.
        scopes = sorted(
            {one.scope for one in batch if isinstance(one, InSpace)}, key=lambda one: (one.user, one.project)
        )
        held = {scope: (_space if self._dry_run else spaces.lock_or_create)(connection, scope) for scope in scopes}
        outcomes: list[Outcome] = []
        for record in batch:
            try:
                outcomes.append(
                    self._add(connection, held[record.scope] if isinstance(record, InSpace) else None, record)
                )
            except InvalidInput as error:
                outcomes.append(error)
        return outcomes

    def _add(self, connection: sa.Connection, space: int | None, record: Record) -> Restored:
        match record:
            case records.Memory():
                return self._memories.add(connection, space, record)
            case records.Supersession():
                return self._memories.link(connection, space, record)
            case records.Session():
                return self._sessions.add(connection, space, record)
            case records.Message():
                return self._sessions.append(connection, space, record)
            case records.Job():
                return operations.add_job(connection, space, record, dry_run=self._dry_run)
            case records.Rule():
                return operations.add_rule(connection, record, dry_run=self._dry_run)
            case records.Token():
                return operations.add_token(connection, record, dry_run=self._dry_run)
            case records.Hold():
                return operations.add_hold(connection, record, dry_run=self._dry_run)
            case records.Event():
                assert self._log is not None, "survey comes first"
                return self._log.add(connection, record, dry_run=self._dry_run)


def _space(connection: sa.Connection, scope: Scope) -> int | None:
    named = sa.select(schema.spaces.c.id).filter_by(user_id=scope.user, project=scope.project)
    space: int | None = connection.scalar(named)
    return space
