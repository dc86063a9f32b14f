"""Checks that each write transaction is short, and waits for nothing but its database.

It counts statements, rows and bytes, and never measures time, so it cannot fail by chance. It
watches the tests' own process, and every scheduler of a ``Cluster``, which runs crawlctl through
this file. A violation is appended to a file, and ``tests/conftest.py`` then fails the test.
"""

import os
import socket
import sqlite3
import ssl
import sys
import threading
import time
import traceback
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

from sqlalchemy import Engine, event

from scheduler.store.database import Database

REPORT_FILE = "TEST_WRITE_VIOLATIONS"  # an environment variable


@dataclass
class Work:
    statements: int = 0
    rows: int = 0
    """The rows that were read or changed."""
    bytes_sent: int = 0


LIMITS = Work(statements=2000, rows=12_000, bytes_sent=20 * 2**20)
# These modules change many rows at once by design, up to a limit that their users are told of.
SPECIAL_LIMITS = {
    "scheduler.services.apply": Work(statements=100, rows=100_000, bytes_sent=LIMITS.bytes_sent),
    "scheduler.store.cluster.proxies": Work(statements=100, rows=30_100, bytes_sent=20 * 2**20),
}
# It runs only while no scheduler does.
UNWATCHED = ("scheduler.store.copying",)
AUDITED = ("socket.connect", "socket.getaddrinfo", "socket.gethostby", "socket.send", "subprocess.")
BLOCKING = {
    socket.socket: ("send", "sendall", "recv", "recv_into"),
    ssl.SSLSocket: ("read", "write"),
    time: ("sleep",),
    Future: ("result",),  # which is how a thread waits for a caller's body
}
PRODUCT = ("scheduler.", "crawlplatform.")
CALLERS = (*PRODUCT, "tests.", "pymysql", "psycopg")

_open = threading.local()


def install():
    Database.write = _watched(Database.write)
    event.listen(Engine, "before_cursor_execute", _count_statement)
    event.listen(Engine, "after_cursor_execute", _count_rows)
    sys.addaudithook(lambda name, _: name.startswith(AUDITED) and _note_wait(name))
    for owner, names in BLOCKING.items():
        for name in names:
            setattr(owner, name, _noting_wait(getattr(owner, name), name))


def take_violations():
    """Return the violations since the last call."""
    path = Path(os.environ[REPORT_FILE])
    if found := path.read_text():
        path.write_text("")
    return found


def charge_to(module):
    """Hold the open transaction to a module's limits, although a test has opened it."""
    _open.module = module


def _watched(write):
    @contextmanager
    def watched_write(db):
        module = sys._getframe(2).f_globals["__name__"]
        if module in UNWATCHED:
            with write(db) as tx:
                yield tx
            return
        work = Work()
        try:
            with write(db) as tx:
                _open.work, _open.module = work, module
                yield tx
        finally:
            if getattr(_open, "work", None) is work:
                _open.work = None
                _check(work, _open.module)

    return watched_write


def _check(work, module):
    if module.startswith(PRODUCT):  # a test may fill a table in one transaction
        for name, limit in vars(SPECIAL_LIMITS.get(module, LIMITS)).items():
            if (amount := getattr(work, name)) > limit:
                _report(f"A write transaction of {module} had {amount:,} {name}, over {limit:,}")


def _count_statement(connection, cursor, statement, parameters, context, many):
    if work := getattr(_open, "work", None):
        work.statements += 1
        work.bytes_sent += _size(parameters)
        if isinstance(cursor, sqlite3.Cursor):  # whose rowcount leaves out the rows of a query

            def count(_, row):
                work.rows += 1
                return row

            cursor.row_factory = count


def _count_rows(connection, cursor, *_):
    if work := getattr(_open, "work", None):
        work.rows += max(cursor.rowcount, 0)


def _size(value):
    if isinstance(value, dict | list | tuple):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    value = getattr(value, "obj", value)  # psycopg and sqlite3 wrap bytes
    return len(value) if isinstance(value, str | bytes) else 0


def _noting_wait(function, name):
    @wraps(function)
    def noting(*arguments, **options):
        _note_wait(name)
        return function(*arguments, **options)

    return noting


def _note_wait(name):
    """Report a wait, unless it is for the database, or a test itself holds a transaction open."""
    if getattr(_open, "work", None):
        frames = traceback.walk_stack(sys._getframe())
        modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        known = (each for each in modules if each.startswith(CALLERS) and each != __name__)
        if next(known, "").startswith(PRODUCT):
            _report(f"A write transaction of {_open.module} called {name}")


def _report(violation):
    stack = [each for each in traceback.extract_stack() if "site-packages" not in each.filename]
    with Path(os.environ[REPORT_FILE]).open("a") as file:
        file.write(f"{violation}:\n{''.join(traceback.format_list(stack[-12:-2]))}\n")


if __name__ == "__main__":
    from scheduler.cli.main import main

    install()
    sys.exit(main())
