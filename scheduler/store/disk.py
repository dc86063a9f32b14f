"""Knows whether the database's disk is full, which cannot be recorded in the database."""

import shutil
import sqlite3
import time
from contextlib import suppress

from sqlalchemy import event, exc, text
from sqlalchemy.engine import ExceptionContext

from crawlplatform.errors import UnavailableError
from scheduler.policy.disks import MIN_FREE_BYTES, DiskSpace
from scheduler.store.database import Database
from scheduler.store.database_url import sqlite_file

# On a full disk some writes still succeed, since they reuse space in the database's files.
QUIET_SECONDS = 10
POSTGRESQL_DISK_FULL = "53100"
MYSQL_DISK_FULL = (1021, 1114)
POSTGRESQL_PROBE = (
    "CREATE TEMPORARY TABLE disk_probe ON COMMIT DROP AS "
    f"SELECT repeat('x', 1000) FROM generate_series(1, {MIN_FREE_BYTES // 1000})"
)


class DatabaseDisk:
    """SQLite's disk is measured. A server's disk is full once the server refuses a write for it."""

    def __init__(self, db: Database) -> None:
        self.is_full = False
        self.folder = sqlite_file(db.engine.url).parent if db.engine.name == "sqlite" else None
        self._db = db
        self._refused_at = -float("inf")
        event.listen(db.engine, "handle_error", self._note_error)

    @property
    def refuses_writes(self) -> bool:
        return time.monotonic() - self._refused_at < QUIET_SECONDS

    def space(self) -> DiskSpace | None:
        if self.folder is not None:
            with suppress(OSError):
                total, _, free = shutil.disk_usage(self.folder)
                return DiskSpace(total, free)
        return None

    def check(self) -> None:
        """Update ``is_full``."""
        if (space := self.space()) and space.free < MIN_FREE_BYTES:
            self.is_full = True
        elif self.is_full and self._has_room() and not self.refuses_writes:
            self.is_full = False

    def _has_room(self) -> bool:
        """Whether the database takes a write. On PostgreSQL, that write needs new space."""
        try:
            # The role may lack the right to create a temporary table.
            with suppress(exc.ProgrammingError), self._db.write() as tx:
                tx.execute(text(POSTGRESQL_PROBE if tx.dialect == "postgresql" else "SELECT 1"))
        except UnavailableError:
            return False
        return True

    def _note_error(self, context: ExceptionContext) -> None:
        if _means_disk_full(context.original_exception):
            self.is_full, self._refused_at = True, time.monotonic()


def _means_disk_full(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    code = next(iter(error.args), None)
    return getattr(error, "sqlstate", None) == POSTGRESQL_DISK_FULL or code in MYSQL_DISK_FULL
