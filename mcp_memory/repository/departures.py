"""Who was lately erased or anonymized. Running servers learn of it here."""

import hashlib
from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from mcp_memory.errors import NotAllowed
from mcp_memory.repository import holds
from mcp_memory.repository.portable import among, upsert
from mcp_memory.repository.schema import departures

Departure = tuple[str, datetime]

_TIMES = sa.select(*departures.c["user_hash", "at"]).where(among(departures.c.user_hash, "hashes"))


def _hash(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()


def record(connection: sa.Connection, user: str, now: datetime) -> None:
    state = {"at": now, "is_scrubbed": False}
    insert = upsert(connection.dialect.name, departures).on_conflict_do_update(index_elements=["user_hash"], set_=state)
    connection.execute(insert, state | {"user_hash": _hash(user)})


def check_none_since(connection: sa.Connection, user: str, began: datetime) -> None:
    if connection.scalar(sa.select(sa.exists().where(departures.c.user_hash == _hash(user), departures.c.at > began))):
        raise NotAllowed("The user was erased or anonymized while this was under way.")


def times_of(connection: sa.Connection, users: Collection[str]) -> dict[str, datetime]:
    """When each of those who left did so. Nobody else can leave before this transaction ends."""
    holds.keep_turn_free(connection)
    by_hash = {_hash(user): user for user in users}
    rows = connection.execute(_TIMES, {"hashes": by_hash})
    return {by_hash[user_hash]: at for user_hash, at in rows}


def listed(connection: sa.Connection, *, only_unscrubbed: bool = False) -> set[Departure]:
    statement = sa.select(*departures.c["user_hash", "at"])
    rows = connection.execute(statement.where(~departures.c.is_scrubbed) if only_unscrubbed else statement)
    return {(user_hash, at) for user_hash, at in rows}


def scrubbed(connection: sa.Connection, done: Sequence[Departure]) -> None:
    for user_hash, at in done:
        same = departures.c.user_hash == user_hash, departures.c.at == at
        connection.execute(departures.update().where(*same).values(is_scrubbed=True))


def drop(connection: sa.Connection, before: datetime) -> None:
    connection.execute(departures.delete().where(departures.c.at < before, departures.c.is_scrubbed))
