"""The stored changes of items, their queue, and the alerts of watches."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, Timestamp

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "comparisons",
        sa.Column("job_number", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("queue", sa.Integer),
        sa.Column("queued_at", Timestamp),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("basis", sa.String(64), nullable=False),
        sa.Column("resume_at", sa.Text),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("counts", sa.JSON),
        sa.Column("reports", sa.JSON),
        sa.Column("watched", sa.JSON),
        sa.PrimaryKeyConstraint("job_number", name="pk_comparisons"),
        **TABLE_OPTIONS,
    )
    op.create_index("ix_comparisons_queue_queued_at", "comparisons", ["queue", "queued_at"])
    op.create_table(
        "item_changes",
        sa.Column("job_number", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("position", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("change", sa.String(8), nullable=False),
        sa.Column("field", sa.Text),
        sa.Column("old_value", sa.Text),
        sa.Column("new_value", sa.Text),
        sa.Column("old_number", sa.Double),
        sa.Column("new_number", sa.Double),
        sa.PrimaryKeyConstraint("job_number", "position", name="pk_item_changes"),
        **TABLE_OPTIONS,
    )
    op.add_column("alerts", sa.Column("items", sa.JSON))
    op.add_column("alerts", sa.Column("project", sa.String(64)))
    op.add_column("alerts", sa.Column("channel_secret", sa.String(64)))
    op.create_index("ix_alerts_kind_number", "alerts", ["kind", "number"])
