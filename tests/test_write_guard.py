"""The guard that every other test relies on must itself notice each kind of violation."""

import socket
import time
from contextlib import closing

import pytest
from sqlalchemy import text

from scheduler.store.database import Database
from tests.support import write_guard

COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 13000) "


@pytest.mark.parametrize(
    ("code", "violation"),
    [
        ("tx.now", ""),
        ("peer.sendall(b'PING')", "called sendall"),
        ("socket.getaddrinfo('127.0.0.1', 80)", "called socket.getaddrinfo"),
        ("time.sleep(0)", "called sleep"),
        ("[tx.connection().exec_driver_sql('SELECT 1') for _ in range(2001)]", "statements"),
        (f"tx.execute(text('{COUNT_TO} SELECT i FROM n')).all()", "13,000 rows"),
        (f"tx.execute(text('INSERT INTO t {COUNT_TO} SELECT i FROM n'))", "13,000 rows"),
        ("tx.execute(text('INSERT INTO t VALUES (:x)'), {'x': bytes(21 * 2**20)})", "bytes"),
    ],
)
def test_a_violation_by_the_schedulers_code_is_reported(tmp_path, code, violation):
    peer, other_end = socket.socketpair()
    with closing(Database(f"sqlite:///{tmp_path}/db")) as db, peer, other_end:
        with db.write() as tx:
            tx.execute(text("CREATE TABLE t (i)"))
        names = {"db": db, "peer": peer, "socket": socket, "text": text, "time": time}

        exec(f"with db.write() as tx: {code}", names | {"__name__": "scheduler.example"})

    found = write_guard.take_violations()
    assert violation in found if violation else not found
