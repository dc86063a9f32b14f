"""A job's files, stats and warnings, and the settings of a release."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, LongText

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "job_files",
        sa.Column("job_number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("generation", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("problem", sa.String(24)),
        sa.Column("node", sa.String(64), nullable=False),
        sa.Column("attempt", sa.BigInteger, nullable=False),
        sa.Column("bundle", sa.BigInteger, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        **TABLE_OPTIONS,
    )
    op.add_column("jobs", sa.Column("file_totals", LongText))
    op.add_column("jobs", sa.Column("warnings", sa.JSON))
    op.add_column("attempts", sa.Column("stats", sa.JSON))
    op.add_column("releases", sa.Column("settings", LongText))
