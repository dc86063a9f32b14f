"""Brings a database's schema up to date, one replica at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import Connection, exc

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.config import Config
from scheduler.files import DATABASE_FILE, make_private_folder
from scheduler.store.database import Database, translate_errors
from scheduler.store.database_url import sqlite_file
from scheduler.store.encoding import require_utf8

POSTGRESQL_LOCK = 0x637261776C  # "crawl"
MYSQL_LOCK = "left(concat('crawl.', database()), 64)"


def open_database(config: Config, folder: Path) -> Database:
    """Open and migrate the configured database, or else a SQLite file in the folder."""
    url = config.database_url or f"sqlite:///{make_private_folder(folder) / DATABASE_FILE}"
    db = Database(url)
    migrate(db)
    return db


def migrate(db: Database) -> None:
    try:
        with translate_errors(), _migration_lock(db) as connection:
            require_utf8(connection)
            config = alembic_config(connection)
            _refuse_newer_schema(connection, config)
            command.upgrade(config, "head")
    except exc.DatabaseError as error:
        cause = str(error.orig).partition("\n")[0]
        raise InvalidError(f"the database cannot be set up: {cause}") from error


def alembic_config(connection: Connection) -> AlembicConfig:
    config = AlembicConfig(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def _refuse_newer_schema(connection: Connection, config: AlembicConfig) -> None:
    scripts = ScriptDirectory.from_config(config)
    current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise ConflictError(
            f"the database has schema {current}, which is newer than this program's "
            f"{scripts.get_current_head()}; upgrade crawlplatform on this machine"
        )


@contextmanager
def _migration_lock(db: Database) -> Iterator[Connection]:
    """A transaction that no other replica's migration overlaps."""
    engine = db.engine
    if engine.dialect.name == "sqlite":
        # A file lock, because even switching a new file to WAL fails if two try it at once.
        writer = engine.execution_options(writing=True)
        with FileLock(f"{sqlite_file(engine.url)}.lock"), writer.begin() as connection:
            yield connection
        return
    # PostgreSQL's lock ends with the transaction, and MySQL's with the connection.
    with db.unlimited_engine().begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({POSTGRESQL_LOCK})")
        else:
            while not connection.exec_driver_sql(f"SELECT get_lock({MYSQL_LOCK}, 60)").scalar():
                pass
        yield connection
