"""Connections, transactions and the database's clock."""

import copy
import logging
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import cache
from typing import Any, Self, TypeVar

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Dialect,
    Engine,
    NullPool,
    Select,
    bindparam,
    create_engine,
    event,
    exc,
    literal_column,
    select,
    text,
)
from sqlalchemy.orm import Mapped, Session

from crawlplatform.errors import InvalidError, UnavailableError
from scheduler.store import database_url
from scheduler.store.columns import MYSQL, UTCDateTime
from scheduler.store.database_url import LOCK_WAIT_SECONDS
from scheduler.store.tables import Row
from scheduler.store.workloads import CONNECTIONS, ConnectionQuotas, RoundRobinLock, Workload

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Row)
V = TypeVar("V")

CLOCK_SQL = {
    "sqlite": "strftime('%Y-%m-%d %H:%M:%f000', 'now')",
    "postgresql": "clock_timestamp() at time zone 'utc'",
    **dict.fromkeys(MYSQL, "utc_timestamp(6)"),
}

SIZE_SQL = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()",
    "postgresql": "SELECT pg_database_size(current_database())",
    **dict.fromkeys(
        MYSQL,
        "SELECT sum(data_length + index_length) FROM information_schema.tables "
        "WHERE table_schema = database()",
    ),
}
# The server ends a transaction that idles this long, which is shorter than the lease. A frozen
# replica therefore cannot keep a row locked against its successor.
IDLE_SECONDS = 4
POSTGRESQL_SETTINGS = {
    "idle_in_transaction_session_timeout": f"{IDLE_SECONDS}s",
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
    # A plan for the average job would read all of a large one's items for each batch of keys.
    "plan_cache_mode": "force_custom_plan",
}

# Two transactions may insert the same key into one of these tables, because there is no row to
# lock beforehand. Every other table is written under a lock, so a duplicate there is a bug.
RACED_TABLES = re.compile(
    r"INSERT INTO (alerts|jobs|nodes|projects|replicas|schedule_records|schedules|secrets"
    r"|successes|tokens) |UPDATE task_lists "
)
POSTGRESQL_DUPLICATE_KEY, MYSQL_DUPLICATE_KEY = "23505", 1062
# Drivers raise OperationalError for some mistakes in a statement. These are their SQLSTATE classes:
# too many rows, bad data, a broken constraint, an unknown name and an exceeded limit.
STATEMENT_FAULTS = ("21", "22", "23", "42", "54")


class Transaction(Session):
    # Not a cached_property. In Python 3.11 that has one lock for all instances, so a transaction
    # that waits for a connection would hold up those that have the connections.
    _now: datetime | None = None
    is_routine = False
    """Set this in a frequent write that gives no loop work, so that it wakes none."""

    @property
    def dialect(self) -> str:
        return self.get_bind().dialect.name

    @property
    def now(self) -> datetime:
        """The database's time, since the clocks of replicas may differ."""
        if self._now is None:
            self._now = self.connection().execute(_time_query(self.dialect)).scalar_one()
        return self._now

    def size(self) -> int:
        """The size of the whole database, in bytes."""
        return int(self.execute(text(SIZE_SQL[self.dialect])).scalar() or 0)

    @contextmanager
    def isolated(self, what: str) -> Iterator[None]:
        """If a bug makes the block fail, log it and undo only the block."""
        try:
            with translate_errors(), self.begin_nested():
                yield
        except UnavailableError:
            raise
        except Exception:
            logger.exception("Could not %s", what)

    def find(self, table: type[R], *conditions: ColumnElement[bool]) -> R | None:
        return self.scalar(select(table).where(*conditions).limit(1))

    def lock(self, table: type[R], *conditions: ColumnElement[bool]) -> R | None:
        """Lock a row, and return its current values."""
        query = select(table).where(*conditions).with_for_update()
        return self.scalar(query.execution_options(populate_existing=True))

    def lock_by(self, table: type[R], column: Mapped[V], value: V) -> R | None:
        """Like ``lock``, for frequent calls: building a query costs as much as running it."""
        row: R | None = self.scalar(_locking_query(table, column), {"value": value})
        return row


Write = Callable[[], AbstractContextManager[Transaction]]
"""Opens a write transaction, such as one that is fenced by the leader's lease."""


class Database:
    """A write transaction must be short and do no network I/O: on SQLite it blocks all others.

    ``tests/support/write_guard.py`` enforces that.
    """

    def __init__(self, url: str) -> None:
        self._url, self._connect_args = database_url.parse(url)
        self.engine = _pooled_engine(self._url, self._connect_args)
        self._writer = self.engine.execution_options(writing=True)
        self._workload = Workload.USERS
        self._quotas = ConnectionQuotas()
        self.change_listeners: list[Callable[[], object]] = []
        """Each is called after every write of this process that is not routine."""
        # SQLite's own wait for the write lock is a poll, which starves threads under load. Its one
        # writer needs no quota, so it never holds the lock while it waits for a reader to finish.
        self._write_gate = RoundRobinLock() if self.engine.name == "sqlite" else self._quotas

    def for_workload(self, workload: Workload) -> Self:
        """Return a view of this database whose transactions queue with those of ``workload``."""
        view = copy.copy(self)
        view._workload = workload
        return view

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._quotas.hold(self._workload), self._transaction(self.engine) as tx:
            yield tx

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._write_gate.hold(self._workload), self._transaction(self._writer) as tx:
            yield tx
        if not tx.is_routine:
            self.announce_change()

    def announce_change(self) -> None:
        for listener in self.change_listeners:
            listener()

    def unlimited_engine(self) -> Engine:
        """An engine for a server's migrations. It has no pool, and waits as long as they take."""
        untimed = dict.fromkeys(
            ("read_timeout", "write_timeout") if self.engine.name in MYSQL else ()
        )
        return _create_engine(self._url, self._connect_args | untimed, poolclass=NullPool)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, engine: Engine) -> Iterator[Transaction]:
        with translate_errors(), Transaction(engine, expire_on_commit=False) as tx, tx.begin():
            yield tx


def clock(dialect: str) -> ColumnElement[datetime]:
    return literal_column(f"({CLOCK_SQL[dialect]})", UTCDateTime)


@cache
def _time_query(dialect: str) -> Select[datetime]:
    return select(clock(dialect))


@cache
def _locking_query(table: Any, column: Any) -> Select[Any]:
    query = select(table).where(column == bindparam("value")).with_for_update()
    return query.execution_options(populate_existing=True)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise UnavailableError for an outage or a lost race, which callers retry.

    Any other error is a bug that a retry would only repeat, and is raised as it is.
    """
    try:
        yield
    except exc.DBAPIError as error:
        if _is_lost_race(error):
            raise UnavailableError("another call changed the same thing; try again") from error
        if not _is_outage(error):
            raise
        cause = str(error.orig).partition("\n")[0]  # without the SQL and its parameters
        raise UnavailableError(f"the database is unavailable: {cause}") from error


def _is_lost_race(error: exc.DBAPIError) -> bool:
    """Whether another transaction inserted the same key first. SQLite has no such races."""
    cause: Any = error.orig
    is_duplicate = isinstance(error, exc.IntegrityError) and (
        getattr(cause, "sqlstate", None) == POSTGRESQL_DUPLICATE_KEY
        or cause.args[0] == MYSQL_DUPLICATE_KEY
    )
    return is_duplicate and RACED_TABLES.match(error.statement or "") is not None


def _is_outage(error: exc.DBAPIError) -> bool:
    """Deadlocks and lock timeouts count too, since they pass as an outage does."""
    if error.connection_invalidated:
        return True
    if not isinstance(error, exc.OperationalError | exc.InterfaceError):
        return False
    if error.statement is None:  # it failed to connect or to commit
        return True
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR
    return (getattr(error.orig, "sqlstate", None) or "")[:2] not in STATEMENT_FAULTS


def _pooled_engine(url: URL, connect_args: dict[str, Any]) -> Engine:
    # The quotas limit the connections, so nothing ever waits in the pool itself.
    pool: dict[str, Any] = {"pool_size": sum(CONNECTIONS.values()) // 2, "max_overflow": -1}
    if url.get_backend_name() == "sqlite":
        engine = _create_engine(url, connect_args | {"isolation_level": None}, **pool)
        event.listen(engine, "connect", _prepare_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
        return engine
    engine = _create_engine(url, connect_args, pool_pre_ping=True, **pool)
    if engine.name in MYSQL:
        event.listen(engine, "connect", _prepare_mysql)
    elif statements := _local_settings(url):
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(statements))
    return engine


def _create_engine(url: URL, connect_args: dict[str, Any], **options: Any) -> Engine:
    backend = url.get_backend_name()
    if backend != "sqlite":
        options["isolation_level"] = "READ COMMITTED"
    try:
        with _refusing_bad_options():
            engine = create_engine(url, connect_args=connect_args, hide_parameters=True, **options)
    except ImportError:
        raise InvalidError(
            f'the driver for {backend} is missing; in the checkout, run pip install ".[{backend}]"'
        ) from None
    event.listen(engine, "do_connect", _connect)
    if backend == "postgresql":
        event.listen(engine, "connect", _prepare_postgresql, insert=True)
    return engine


def _connect(dialect: Dialect, _: object, args: list[Any], options: dict[str, Any]) -> Any:
    with _refusing_bad_options():
        return dialect.connect(*args, **options)


@contextmanager
def _refusing_bad_options() -> Iterator[None]:
    """SQLAlchemy and the drivers have no one error for an option that they cannot use."""
    try:
        yield
    except (exc.ArgumentError, NotImplementedError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidError(f"CRAWL_DATABASE_URL has a part that cannot be used: {cause}") from None


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")


def _begin_sqlite(connection: Connection) -> None:
    # SQLite has no row locks: a writer takes the one lock there is before it reads anything.
    writing = connection.get_execution_options().get("writing")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")


def _prepare_postgresql(connection: Any, _: object) -> None:
    """Prepare no statements behind a pooler, where the next transaction may be in another session.

    A pooler such as PgBouncer gives each of its clients a made-up process id.
    """
    if connection.info.parameter_status("client_encoding") == "SQL_ASCII":  # all text is bytes
        raise InvalidError(
            "CRAWL_DATABASE_URL asks for SQL_ASCII, not UTF-8; remove client_encoding"
        )
    [pid] = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.rollback()
    if pid != connection.info.backend_pid:
        connection.prepare_threshold = None


def _local_settings(url: URL) -> str:
    """The SQL that starts each PostgreSQL transaction, with the settings that the URL leaves open.

    They end with the transaction, so no other client of a pooler inherits them.
    """
    given = str(url.query.get("options", "")).replace("-", "_").lower()
    return "".join(
        f"SET LOCAL {name} = '{value}';"
        for name, value in POSTGRESQL_SETTINGS.items()
        if f"{name}=" not in given
    )


def _prepare_mysql(connection: Any, _: object) -> None:
    # Only MariaDB can tell an idle transaction from an idle connection. The pool replaces both.
    mariadb = "MariaDB" in connection.get_server_info()
    idle = "idle_transaction_timeout" if mariadb else "wait_timeout"
    with connection.cursor() as cursor:
        cursor.execute(
            f"SET {idle} = {IDLE_SECONDS}, innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}"
        )
