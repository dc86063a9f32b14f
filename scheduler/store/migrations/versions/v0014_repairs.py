"""Repairs, and the jobs and windows that run on them."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, Serial, Timestamp

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("repair_id", sa.String(64)))
    op.add_column("jobs", sa.Column("proposed_repair_id", sa.String(64)))
    op.add_column("ticks", sa.Column("repair_id", sa.String(64)))
    op.create_table(
        "repairs",
        sa.Column("number", Serial, nullable=False),
        sa.Column("id", sa.String(64), nullable=False),
        sa.Column("series", sa.String(80), nullable=False),
        sa.Column("schedule", sa.String(64)),
        sa.Column("release_id", sa.String(64), nullable=False),
        sa.Column("failed_job", sa.String(64), nullable=False),
        sa.Column("good_job", sa.String(64), nullable=False),
        sa.Column("good_as_of", Timestamp, nullable=False),
        sa.Column("base_id", sa.String(64)),
        sa.Column("state", sa.String(24), nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("report", sa.JSON),
        sa.Column("created_at", Timestamp, nullable=False),
        sa.Column("applied_at", Timestamp),
        sa.Column("applied_by", sa.String(64)),
        sa.Column("undone_at", Timestamp),
        sa.Column("needs_refill", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_repairs"),
        sa.UniqueConstraint("id", name="uq_repairs_id"),
        sqlite_autoincrement=True,
        **TABLE_OPTIONS,
    )
    op.create_index("ix_repairs_series_number", "repairs", ["series", "number"])
    for column in ("release_id", "created_at", "needs_refill"):
        op.create_index(f"ix_repairs_{column}", "repairs", [column])
