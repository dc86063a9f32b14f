"""The changes that an apply prepares, and what the scheduler records about clocks and loops."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, LongText, Timestamp

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "staged_schedules",
        sa.Column("apply_id", sa.String(64), primary_key=True),
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("old_spec", LongText, nullable=False),
        sa.Column("spec", LongText),
        sa.Column("is_retimed", sa.Boolean, nullable=False),
        sa.Column("timing", sa.BigInteger),
        sa.Column("next_at", Timestamp),
        sa.Column("after", sa.String(64)),
        sa.Column("old_record", LongText),
        sa.Column("record", LongText),
        sa.Column("stale_at", Timestamp),
        **TABLE_OPTIONS,
    )
    op.add_column("lease", sa.Column("clock_step", sa.Double))
    op.add_column("replicas", sa.Column("stopped_loops", sa.JSON))
    op.add_column("schedules", sa.Column("rewound_from", Timestamp))
