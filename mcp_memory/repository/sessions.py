"""A session's history. Messages are only ever added, and a system prompt is kept once under its hash."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from mcp_memory.errors import InvalidInput
from mcp_memory.repository import audit, schema, spaces
from mcp_memory.repository.portable import Row, upsert
from mcp_memory.repository.records import Scope
from mcp_memory.repository.schema import messages, prompts, sessions

ACTIVE, CLOSED = "active", "closed"
_MOST_READ = 2000


class Said(NamedTuple):
    """A message as it is stored."""

    body: str  # JSON
    tokens: int
    is_prompt: bool


class Exchange(NamedTuple):
    """A request to the router, which repeats the whole conversation, and its reply."""

    digest: str  # of the request's messages
    earlier: Sequence[Said]
    new: Sequence[Said]
    reply: Said


class Session(NamedTuple):
    status: str
    total: int
    tokens: int


class Recent(NamedTuple):
    prompt: str | None = None
    bodies: Sequence[str] = ()  # oldest first
    unread: int = 0  # the messages before them


def prompt_hash(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()


def _locked(connection: sa.Connection, scope: Scope, name: str, now: datetime) -> Row:
    space = spaces.lock_or_create(connection, scope)
    found = connection.execute(sa.select(sessions).where(sessions.c.space_id == space, sessions.c.name == name)).first()
    row = {"space_id": space, "name": name, "status": ACTIVE, "total": 0, "tokens": 0, "created_at": now}
    return found or connection.execute(sessions.insert().returning(sessions), row | {"updated_at": now}).one()


def append(
    connection: sa.Connection, scope: Scope, name: str, new: Sequence[Said], status: str | None, now: datetime
) -> Session:
    session = _locked(connection, scope, name, now)
    if new and session.status == CLOSED and status != ACTIVE:
        raise InvalidInput("session", "is closed. To go on with it, also send status: active.")
    return _add(connection, scope, session, new, status or session.status, None, now)


def add_exchange(connection: sa.Connection, scope: Scope, name: str, exchange: Exchange, now: datetime) -> None:
    """Only what the session does not have yet."""
    session = _locked(connection, scope, name, now)
    if session.status == CLOSED:
        raise InvalidInput("session", "is closed.")
    new = [] if session.last_request == exchange.digest else [*exchange.new]
    if not session.total:
        new = [*exchange.earlier, *new]
    elif prompt := next((said for said in reversed([*exchange.earlier, *new]) if said.is_prompt), None):
        new = [prompt] * (prompt_hash(prompt.body) != session.prompt) + [said for said in new if not said.is_prompt]
    _add(connection, scope, session, [*new, exchange.reply], ACTIVE, exchange.digest, now)


def _add(
    connection: sa.Connection,
    scope: Scope,
    session: Row,
    new: Sequence[Said],
    status: str,
    request: str | None,
    now: datetime,
) -> Session:
    prompt, rows = session.prompt, []
    for position, said in enumerate(new, session.total):
        row = {"session_id": session.id, "position": position, "tokens": said.tokens, "created_at": now}
        if said.is_prompt:
            prompt = prompt_hash(said.body)
            keep = upsert(connection.dialect.name, prompts).on_conflict_do_nothing()
            connection.execute(keep, {"space_id": session.space_id, "hash": prompt, "body": said.body})
        rows.append(row | ({"prompt": prompt, "body": None} if said.is_prompt else {"prompt": None, "body": said.body}))
    if rows:
        connection.execute(messages.insert(), rows)
    after = Session(status, session.total + len(new), session.tokens + sum(said.tokens for said in new))
    changes = after._asdict() | {"prompt": prompt, "last_request": request, "updated_at": now}
    connection.execute(sessions.update().where(sessions.c.id == session.id).values(changes))
    actions = ["session.append"] * bool(new) + [f"session.{status}"] * (status != session.status)
    audit.record(connection, scope, now, [(action, str(session.id)) for action in actions])
    return after


def _named(scope: Scope, name: str) -> sa.ColumnElement[bool]:
    return sa.and_(spaces.is_of(scope), sessions.c.name == name)


def exists(connection: sa.Connection, scope: Scope, name: str) -> bool:
    return bool(connection.scalar(sa.select(sessions.c.total).join(schema.spaces).where(_named(scope, name))))


def recent(connection: sa.Connection, scope: Scope, name: str, tokens: int) -> Recent:
    """The newest messages, as many as come to so many tokens."""
    is_its_prompt = sa.and_(prompts.c.space_id == sessions.c.space_id, prompts.c.hash == sessions.c.prompt)
    session = connection.execute(
        sa.select(sessions.c.id, sessions.c.total, prompts.c.body)
        .select_from(sessions.join(schema.spaces).outerjoin(prompts, is_its_prompt))
        .where(_named(scope, name))
    ).first()
    if session is None:
        return Recent()
    spoken = messages.c.session_id == session.id, messages.c.position < session.total, messages.c.prompt.is_(None)
    sizes = sa.select(messages.c.position, messages.c.tokens).where(*spoken).order_by(messages.c.position.desc())
    first = session.total
    for position, size in connection.execute(sizes.limit(_MOST_READ)).all():
        if (tokens := tokens - size) < 0:
            break
        first = position
    bodies = sa.select(messages.c.body).where(*spoken, messages.c.position >= first).order_by(messages.c.position)
    unread = sa.select(sa.func.count()).where(*spoken, messages.c.position < first)
    return Recent(session.body, connection.scalars(bodies).all(), connection.execute(unread).scalar_one())
