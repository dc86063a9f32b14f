"""PostgreSQL behind PgBouncer in transaction mode, where sessions are shared."""

from contextlib import ExitStack, closing

import psycopg
import pytest
from sqlalchemy import text

from crawlplatform.errors import UnavailableError
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.cluster import Cluster
from tests.support.servers import PgBouncer
from tests.support.store_driver import race
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

POOL_SIZE = 3
LEFT_IN_SESSION = """
    SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
    UNION ALL SELECT statement FROM pg_prepared_statements
    UNION ALL SELECT 'a lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


@pytest.fixture
def pooler(postgresql):
    with PgBouncer(postgresql, POOL_SIZE) as server:
        yield server


def left_in_sessions(url):
    """Hold all of the pool's sessions at once, as other clients would, and ask each one."""
    with ExitStack() as stack:
        clients = [stack.enter_context(psycopg.connect(url)) for _ in range(POOL_SIZE)]
        return [row for client in clients for row in client.execute(LEFT_IN_SESSION)]


def test_two_schedulers_migrate_run_jobs_fail_over_and_leave_nothing_behind(tmp_path, pooler):
    url = pooler.new_database()
    with Cluster(tmp_path, schedulers=2, CRAWL_DATABASE_URL=url) as cluster:
        api = cluster.api
        cluster.add_node("node-1")
        api.deploy("testbed")
        first = [api.submit("counting", args={"count": 3000}) for _ in range(3)]
        assert [api.wait(job)["items"] for job in first] == [3000] * 3
        logs = [each.log.read_text() for each in cluster.schedulers]
        assert not [log for log in logs if "Traceback" in log or "prepared statement" in log]

        cluster.leader().kill()
        pooler.kill()
        pooler.start()

        assert api.items(api.finish("counting", args={"count": 2})["id"])[1] == {"number": 1}
        assert left_in_sessions(url) == []


def test_replicas_that_start_together_take_turns_even_if_they_outnumber_the_sessions(pooler):
    url = pooler.new_database()
    with closing(Database(url)) as db:
        assert race(*[lambda: migrate(db)] * (POOL_SIZE + 2)) == [None] * (POOL_SIZE + 2)

    assert left_in_sessions(url) == []


def test_a_frozen_replica_loses_its_locks_in_whichever_session_it_has(pooler):
    url = pooler.new_database()
    left_in_sessions(url)  # fills the pool, so that successive transactions change sessions

    def freeze():
        with (
            db.write() as tx,
            psycopg.connect(url, autocommit=True, prepare_threshold=None) as other,
        ):
            tx.execute(text("SELECT pg_advisory_xact_lock(1)"))
            until(lambda: other.execute("SELECT pg_try_advisory_xact_lock(1)").fetchone()[0])
            tx.size()

    with closing(Database(url)) as db, pytest.raises(UnavailableError):
        freeze()
