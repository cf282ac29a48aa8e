"""Telemetry: requests, their steps, retrievals and admissions."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

from mcp_memory.errors import StoreError

revision = "0004"
down_revision = "0003"

_MOMENT = sa.DateTime(timezone=True).with_variant(sa.BigInteger(), "sqlite")
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    namespace, prefix = (None, "telemetry_") if op.get_bind().dialect.name == "sqlite" else ("telemetry", "")
    if namespace and _is_there_already():
        return
    request, step, retrieval, admission = (prefix + name for name in ("request", "step", "retrieval", "admission"))

    def of_a_request(table: str) -> sa.ForeignKeyConstraint:
        target = ".".join(filter(None, (namespace, request, "id")))
        return sa.ForeignKeyConstraint(["request_id"], [target], name=f"{table}_request_id_fk", ondelete="CASCADE")

    op.create_table(
        request,
        sa.Column("id", _ID, nullable=False),
        sa.Column("created_at", _MOMENT, nullable=False),
        sa.Column("user_id", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("source", "name", "outcome")),
        sa.Column("error", sa.Text),
        sa.Column("degraded", sa.Boolean, nullable=False),
        sa.Column("duration_ms", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"{request}_pk"),
        schema=namespace,
        sqlite_with_rowid=False,
    )
    op.create_table(
        step,
        sa.Column("request_id", _ID, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("started_ms", "duration_ms")),
        sa.PrimaryKeyConstraint("request_id", "position", name=f"{step}_pk"),
        of_a_request(step),
        schema=namespace,
        sqlite_with_rowid=False,
    )
    op.create_table(
        retrieval,
        sa.Column("request_id", _ID, nullable=False),
        sa.Column("created_at", _MOMENT, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("candidates", sa.Integer),
        sa.Column("chosen", sa.Integer, nullable=False),
        sa.Column("dropped", sa.JSON().with_variant(postgresql.JSONB(), "postgresql"), nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("request_id", name=f"{retrieval}_pk"),
        of_a_request(retrieval),
        schema=namespace,
    )
    op.create_table(
        admission,
        sa.Column("id", _ID, nullable=False),
        sa.Column("created_at", _MOMENT, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("user_id", "source", "outcome")),
        sa.Column("lag_ms", sa.Double, nullable=False),
        sa.Column("fragments", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"{admission}_pk"),
        schema=namespace,
        sqlite_with_rowid=False,
    )
    for table in (request, retrieval, admission):
        op.create_index(f"{table}_by_time", table, ["created_at"], schema=namespace)
    for table in (request, admission):
        op.create_index(f"{table}_by_user", table, ["user_id", "id"], schema=namespace)


def _is_there_already() -> bool:
    """Makes the schema if it must. Stores in several schemas of one database share this one."""
    bind = op.get_bind()
    may_create = bind.scalar(sa.text("SELECT has_database_privilege(current_database(), 'CREATE')"))
    if may_create and not sa.inspect(bind).has_schema("telemetry"):
        op.execute("CREATE SCHEMA telemetry")
    may_use = "has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE')"
    if not bind.scalar(sa.text(f"SELECT {may_use} FROM pg_namespace WHERE nspname = 'telemetry'")):
        role = bind.scalar(sa.text("SELECT quote_ident(current_user)"))
        raise StoreError(
            "The store needs a schema named telemetry, which its role may not make or use. Have the database's owner "
            f"run: CREATE SCHEMA IF NOT EXISTS telemetry; GRANT USAGE, CREATE ON SCHEMA telemetry TO {role};"
        )
    return sa.inspect(bind).has_table("retrieval", schema="telemetry")
