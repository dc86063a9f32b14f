from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import psycopg
import pytest
from sqlalchemy import text

from scheduler.store import stalled_sessions
from scheduler.store.cluster import lease
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.parametrize("backend", ["postgresql"])]


@contextmanager
def stalled_in_a_pipeline(db):
    """Hold the lease's row as a scheduler does that freezes while it sends many rows."""
    resumed = Event()

    def rows():
        yield from [("x" * 60, lease.NAME)] * 2000  # enough to leave the client's buffer
        resumed.wait()

    def write():
        connection = db.unlimited_engine().raw_connection()
        with suppress(psycopg.Error), connection.driver_connection as raw:
            raw.execute("SET LOCAL idle_in_transaction_session_timeout = '1s'")
            raw.cursor().executemany("UPDATE lease SET holder = %s WHERE name = %s", rows())
            raw.rollback()
        connection.invalidate()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        try:
            until(lambda: seconds_stalled(db) > 1.5, "the idle timeout to pass")
            yield
        finally:
            resumed.set()


def seconds_stalled(db):
    query = """
        SELECT coalesce(max(extract(epoch FROM now() - state_change)), 0) FROM pg_stat_activity
        WHERE datname = current_database() AND query LIKE 'UPDATE lease%' AND state = 'active'
    """
    with db.read() as tx:
        return tx.scalar(text(query))


def test_a_session_that_stalls_in_a_pipeline_is_ended_once_it_holds_up_another(db, monkeypatch):
    def take_lease():
        with db.write() as tx:
            return lease.acquire(tx, "successor")

    monkeypatch.setattr(stalled_sessions, "IDLE_SECONDS", 1)
    with stalled_in_a_pipeline(db), ThreadPoolExecutor(1) as pool:
        stalled_sessions.end_stalled(db)
        assert seconds_stalled(db) > 1.5

        taking = pool.submit(take_lease)
        until(lambda: stalled_sessions.end_stalled(db) or taking.done())

        assert taking.result() == 1
