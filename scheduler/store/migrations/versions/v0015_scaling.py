"""Ephemeral nodes, the scalers that start them, and what holds an attempt back."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, Timestamp

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    ephemeral = sa.Column("ephemeral", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("nodes", ephemeral)
    op.add_column("attempts", sa.Column("is_rate_limited", sa.Boolean))
    op.create_table(
        "node_pools",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("polled_at", Timestamp, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_node_pools"),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "node_launches",
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("pool", sa.String(64), nullable=False),
        sa.Column("slots", sa.BigInteger, nullable=False),
        sa.Column("expires_at", Timestamp, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_node_launches"),
        **TABLE_OPTIONS,
    )
