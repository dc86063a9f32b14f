"""What is known of each task from one job to the next."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, Timestamp

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("task_scope", sa.String(24)))
    op.add_column(
        "jobs", sa.Column("awaits_selection", sa.Boolean, nullable=False, server_default=sa.false())
    )
    for name in ("items_digest", "digested"):
        op.add_column("tasks", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "task_states",
        sa.Column("task", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("series", sa.String(80), nullable=False),
        sa.Column("key_digest", sa.String(32), nullable=False),
        sa.Column("job_number", sa.BigInteger, nullable=False),
        sa.Column("visited_at", Timestamp, nullable=False),
        sa.Column("succeeded_at", Timestamp),
        sa.Column("failing_since", Timestamp),
        sa.Column("collapsed_since", Timestamp),
        sa.Column("error", sa.Text, nullable=False),
        sa.Column("is_removed", sa.Boolean, nullable=False),
        sa.Column("setup", sa.BigInteger),
        sa.Column("pages", sa.BigInteger),
        sa.Column("items_digest", sa.BigInteger),
        sa.Column("visits", sa.Double, nullable=False),
        sa.Column("visits_with_change", sa.Double, nullable=False),
        sa.Column("changes", sa.Double, nullable=False),
        sa.Column("period", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("task", name="pk_task_states"),
        **TABLE_OPTIONS,
    )
    op.create_index("ix_task_states_series_key_digest", "task_states", ["series", "key_digest"])
    op.create_index(
        "ix_task_states_series_failing_since", "task_states", ["series", "failing_since"]
    )
    op.create_index("ix_task_states_visited_at", "task_states", ["visited_at"])
    op.create_table(
        "task_visits",
        sa.Column("job_number", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("task", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("data", sa.String(24), nullable=False),
        sa.Column("position", sa.BigInteger),
        sa.PrimaryKeyConstraint("job_number", "task", name="pk_task_visits"),
        sqlite_with_rowid=False,
        **TABLE_OPTIONS,
    )
    op.create_index("ix_task_visits_task_job_number", "task_visits", ["task", "job_number"])
    op.create_table(
        "task_keys",
        sa.Column("series", sa.String(80), nullable=False),
        sa.Column("item_key", sa.String(64), nullable=False),
        sa.Column("task", sa.BigInteger, nullable=False, autoincrement=False),
        sa.PrimaryKeyConstraint("series", "item_key", "task", name="pk_task_keys"),
        sqlite_with_rowid=False,
        **TABLE_OPTIONS,
    )
