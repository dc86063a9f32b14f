"""The tables that store each distinct item once. The leader converts old jobs afterwards."""

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, Bytes, LongText, Serial

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "item_series",
        sa.Column("number", Serial, primary_key=True),
        sa.Column("digest", sa.String(32), nullable=False, unique=True),
        sa.Column("runs", sa.BigInteger, nullable=False),
        sa.Column("versions", sa.BigInteger, nullable=False),
        sqlite_autoincrement=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "item_versions",
        _key("series"),
        _key("version"),
        sa.Column("digest", sa.String(32), nullable=False, unique=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("blanks", sa.Text, nullable=False),
        sa.Column("data", LongText, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "item_spans",
        _key("series"),
        sa.Column("item_key", sa.String(64), primary_key=True),
        _key("version"),
        _key("first_run"),
        sa.Column("last_run", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "item_chunks",
        _key("job_number"),
        _key("last_serial"),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("versions", Bytes, nullable=False),
        sa.Column("rest", Bytes, nullable=False),
        **TABLE_OPTIONS,
    )
    op.add_column("jobs", _flag("awaits_compaction", sa.true()))
    op.add_column("jobs", _flag("is_compacted", sa.false()))
    op.add_column("jobs", sa.Column("item_series", sa.BigInteger))
    op.add_column("jobs", sa.Column("run", sa.BigInteger))
    _index("item_spans", "series", "last_run", "version")
    _index("jobs", "awaits_compaction", "finished_at")
    _index("jobs", "item_series", "run")


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False)


def _flag(name: str, default: sa.ColumnElement[bool]) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=default)


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))
