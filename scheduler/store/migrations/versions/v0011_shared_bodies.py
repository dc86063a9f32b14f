"""What retention must know about archives that refer to the bodies in earlier ones."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, Timestamp

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("reuses_since", Timestamp))
    op.create_index("ix_jobs_series_reuses_since", "jobs", ["series", "reuses_since"])
    op.create_table(
        "kept_folders",
        sa.Column("folder", sa.String(80), nullable=False),
        sa.Column("series", sa.String(80), nullable=False),
        sa.Column("job_created_at", Timestamp, nullable=False),
        sa.Column("check_at", Timestamp, nullable=False),
        sa.PrimaryKeyConstraint("folder", name="pk_kept_folders"),
        **TABLE_OPTIONS,
    )
    op.create_index("ix_kept_folders_check_at", "kept_folders", ["check_at"])
