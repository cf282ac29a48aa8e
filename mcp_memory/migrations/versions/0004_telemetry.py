"""Telemetry: requests, their steps, retrievals and admissions."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0004"
down_revision = "0003"

_MOMENT = sa.DateTime(timezone=True).with_variant(sa.BigInteger(), "sqlite")
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_IS_USABLE = """
    SELECT has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE')
        AND coalesce(has_table_privilege(c.oid, 'INSERT'), true)
    FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'request'
    WHERE n.nspname = 'telemetry'
"""


def upgrade() -> None:
    namespace, prefix = ("telemetry", "") if _has_own_schema(op.get_bind()) else (None, "telemetry_")
    if namespace and sa.inspect(op.get_bind()).has_table("retrieval", schema=namespace):
        return  # a store in another schema of this database made them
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


def _has_own_schema(bind: sa.Connection) -> bool:
    """Makes it if the role may."""
    if bind.dialect.name == "sqlite":
        return False
    may_create = bind.scalar(sa.text("SELECT has_database_privilege(current_database(), 'CREATE')"))
    if may_create and not sa.inspect(bind).has_schema("telemetry"):
        op.execute("CREATE SCHEMA telemetry")
    return bool(bind.scalar(sa.text(_IS_USABLE)))
