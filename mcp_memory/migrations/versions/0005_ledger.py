"""The ledger. On Postgres it has a partition for each month, which its writers make."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_MOMENT = sa.DateTime(timezone=True).with_variant(sa.BigInteger(), "sqlite")
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "ledger",
        sa.Column("exchange", _ID, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        *(sa.Column(name, _MOMENT, nullable=False) for name in ("began", "at")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("user_id", "kind", "via")),
        *(sa.Column(name, sa.Text) for name in ("session", "request_id", "quoted", "sender")),
        sa.Column("type", sa.Text, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("name", "masked", "head")),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("exchange", "position", "began", name="ledger_pk"),
        postgresql_partition_by="RANGE (began)",
    )
    op.create_index("ledger_by_time", "ledger", ["began"])
    op.create_index("ledger_by_user", "ledger", ["user_id", "exchange"])
    for name, column in (("session", "session"), ("request", "request_id"), ("quoted", "quoted")):
        where = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"ledger_by_{name}", "ledger", [column], sqlite_where=where, postgresql_where=where)
    if op.get_bind().dialect.name == "postgresql":
        for column in ("name", "head", "body"):
            op.execute(f"ALTER TABLE ledger ALTER {column} SET STATISTICS 0")
