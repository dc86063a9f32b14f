"""What retries add to a window's data, tasks that got a 404, and what an alert counts."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import Timestamp

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("jobs", _flag("is_rerun"))
    op.add_column("jobs", sa.Column("fetched_at", Timestamp))
    op.add_column("jobs", sa.Column("window_data", sa.String(24)))
    op.create_index("ix_jobs_created_at", "jobs", ["created_at"])
    op.add_column("ticks", sa.Column("fetched_at", Timestamp))
    op.add_column("successes", sa.Column("given_as", sa.String(64)))
    op.add_column("successes", sa.Column("complete", sa.Boolean))
    op.add_column("tasks", _flag("not_found"))
    op.add_column("alerts", sa.Column("tally", sa.JSON))
    op.add_column("alerts", _flag("is_unresolved"))


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
