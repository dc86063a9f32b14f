"""Checks that a database can store any text."""

import logging

from sqlalchemy import Connection, bindparam, inspect, text

from crawlplatform.errors import InvalidError
from scheduler.store.columns import MYSQL
from scheduler.store.tables import Row

logger = logging.getLogger(__name__)

# Our tables name their own character set, so the default of a MySQL database does not matter.
MYSQL_NARROW_COLUMN = text(
    "SELECT table_name, character_set_name FROM information_schema.columns "
    "WHERE table_schema = database() AND table_name IN :tables "
    "AND character_set_name <> 'utf8mb4' LIMIT 1"
).bindparams(bindparam("tables", expanding=True))


def require_utf8(connection: Connection) -> None:
    """Refuse to set up a database that is not UTF-8.

    One that is set up already only gets a warning, because its data must stay reachable.
    """
    if problem := _find_problem(connection):
        if not inspect(connection).has_table("alembic_version"):
            raise InvalidError(problem)
        logger.warning("Some text cannot be stored, because %s", problem)


def _find_problem(connection: Connection) -> str | None:
    if connection.dialect.name == "postgresql":
        return _postgresql_problem(connection)
    return _mysql_problem(connection) if connection.dialect.name in MYSQL else None


def _postgresql_problem(connection: Connection) -> str | None:
    if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        return (
            f"the database's encoding is {encoding}, not UTF-8; make another with "
            "`createdb --encoding UTF8 --locale C --template template0 NAME`, "
            "and move any data there with pg_dump"
        )
    if (encoding := connection.scalar(text("SHOW client_encoding"))) != "UTF8":
        return (
            f"the connection's encoding is {encoding}, not UTF-8; "
            "remove client_encoding from CRAWL_DATABASE_URL"
        )
    return None


def _mysql_problem(connection: Connection) -> str | None:
    if (charset := connection.scalar(text("SELECT @@character_set_connection"))) != "utf8mb4":
        return (
            f"the connection's character set is {charset}, not full UTF-8; "
            "put charset=utf8mb4 in CRAWL_DATABASE_URL"
        )
    if found := connection.execute(MYSQL_NARROW_COLUMN, {"tables": [*Row.metadata.tables]}).first():
        return (
            f"the table {found[0]} is in {found[1]}, not full UTF-8; run ALTER TABLE `{found[0]}` "
            "CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
        )
    return None
