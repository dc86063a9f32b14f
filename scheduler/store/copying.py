"""Copies a SQLite database into another database, in one transaction."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import RowMapping, Table, delete, func, insert, select, text

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MB
from scheduler.store.cluster import lease
from scheduler.store.database import Database, Transaction
from scheduler.store.tables import LeaseRow, Row

ROWS_PER_BATCH = 2000


def copy(source: Database, target: Database) -> dict[str, int]:
    """Return the number of rows copied, by table. Both databases must have the newest schema."""
    tables = Row.metadata.sorted_tables
    # The write lock on the source keeps out any scheduler that starts during the copy.
    with source.write() as old, target.write() as new:
        if lease.current(old):
            raise ConflictError(
                "a scheduler is using the database, or was within the last seconds; stop it first"
            )
        if used := [
            each.name for each in tables if each is not LeaseRow.__table__ and _count(new, each)
        ]:
            raise ConflictError(f"the target already has {used[0]}; copy into an empty database")
        new.execute(delete(LeaseRow))
        return {table.name: _copy_table(old, new, table) for table in tables}


def _copy_table(old: Transaction, new: Transaction, table: Table) -> int:
    count = 0
    rows = old.connection().execute(select(table).execution_options(yield_per=20))
    for batch in _batches(rows.mappings()):
        new.connection().execute(insert(table), batch)
        count += len(batch)
    if (counter := table.autoincrement_column) is not None and counter.name == "number":
        _copy_sequence(old, new, table)
    return count


def _batches(rows: Iterable[RowMapping]) -> Iterator[list[dict[str, Any]]]:
    batch, size = [], 0
    for row in rows:
        batch.append(dict(row))
        size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
        if size > MB or len(batch) == ROWS_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _copy_sequence(old: Transaction, new: Transaction, table: Table) -> None:
    """Set PostgreSQL's sequence. The other databases continue from their highest row."""
    if new.dialect != "postgresql":
        return
    # SQLite's sequence also counts rows that have been deleted.
    last = old.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :t"), {"t": table.name})
    if last:
        new.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "number"), last)))


def _count(tx: Transaction, table: Table) -> int:
    return tx.execute(select(func.count()).select_from(table)).scalar_one()
