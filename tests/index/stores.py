"""Looking into a test's record and index from outside."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import asyncpg

from tests import postgres


def value(environment, statement):
    if dsn := environment.get("POSTGRES_DSN"):
        return postgres.value(dsn, statement)
    with closing(sqlite3.connect(Path(environment["MEMORY_HOME"], "memory.db"))) as connection, connection:
        connection.execute("PRAGMA foreign_keys = ON")
        return (connection.execute(statement).fetchone() or [None])[0]


def everything(environment):
    """All that the record holds, to look for what it should not."""
    if dsn := environment.get("POSTGRES_DSN"):
        return postgres.value(dsn, "SELECT schema_to_xml('public', false, false, '')::text").encode()
    return b"".join(path.read_bytes() for path in Path(environment["MEMORY_HOME"]).rglob("*") if path.is_file())


def collections(qdrant, environment):
    """This store's, since a real Qdrant serves other tests too."""
    with suppress(asyncpg.UndefinedTableError, sqlite3.OperationalError):
        prefix = f"mcp-memory-{value(environment, 'SELECT id FROM store')}-"
        return [one.name for one in qdrant.get_collections().collections if one.name.startswith(prefix)]
    return []


class InQdrant:
    def __init__(self, qdrant, environment):
        self.client, self._environment = qdrant, environment

    def names(self):
        return collections(self.client, self._environment)

    def points(self):
        return [point for name in self.names() for point in self.client.scroll(name, limit=10_000)[0]]

    def size(self):
        return len(self.points())

    def lose(self, count):
        self.client.delete(self.names()[0], [point.id for point in self.points()[:count]])

    def drop(self):
        for name in self.names():
            self.client.delete_collection(name)


class InPgvector:
    def __init__(self, dsn):
        self._dsn = dsn

    def names(self):
        return postgres.value(
            self._dsn, "SELECT array(SELECT tablename FROM pg_tables WHERE tablename ~ '^vector_index_')"
        )

    def size(self):
        return sum(postgres.value(self._dsn, f"SELECT count(*) FROM {name}") for name in self.names())

    def lose(self, count):
        [name] = self.names()
        postgres.execute(self._dsn, f"DELETE FROM {name} WHERE ctid IN (SELECT ctid FROM {name} LIMIT {count})")

    def drop(self):
        for name in self.names():
            postgres.execute(self._dsn, f"DROP TABLE {name}")
