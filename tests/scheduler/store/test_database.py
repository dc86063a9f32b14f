from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier, Event

import pytest
from sqlalchemy import event, insert, text
from sqlalchemy.exc import DBAPIError

from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import Role
from scheduler.policy.specs import JobSpec
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.tables import Job, LogChunk, Token
from tests.support.store_driver import race


def test_a_blocked_transaction_does_not_stop_another_from_reading_the_clock(db):
    held_up, go_on = Event(), Event()

    def slow():
        with db.read() as tx:
            event.listen(tx, "after_begin", lambda *_: held_up.set() or go_on.wait())
            return tx.now

    def quick():
        with db.read() as tx:
            return tx.now

    with ThreadPoolExecutor(2) as pool:
        later = pool.submit(slow)
        assert held_up.wait(30)
        try:
            earlier = pool.submit(quick).result(timeout=30)
        finally:
            go_on.set()
        assert later.result() >= earlier


def add_token(tx, name="a", **values):
    row = {"name": name, "digest": name, "role": Role.READ, "created_at": tx.now} | values
    tx.execute(insert(Token).values(row))


def add_log_chunk(tx):
    tx.execute(insert(LogChunk).values(job_number=1, end_offset=1, data=b"x"))


@pytest.mark.parametrize(
    "bug",
    [
        lambda tx: add_token(tx, created_at=None),
        lambda tx: (add_log_chunk(tx), add_log_chunk(tx)),
        lambda tx: tx.execute(text("SELECT no_such_column FROM jobs")),
    ],
    ids=["null", "duplicate", "unknown column"],
)
def test_a_bug_is_not_taken_for_an_outage(driver, bug):
    with pytest.raises(DBAPIError):
        driver.do(bug)


@pytest.mark.servers
@pytest.mark.parametrize("backend", ["postgresql", "mariadb"], indirect=True)
def test_the_loser_of_a_race_to_insert_a_key_is_told_to_try_again(driver):
    both_have_looked = Barrier(2)

    def submit(tx):
        event.listen(tx, "before_flush", lambda *_: both_have_looked.wait(30), once=True)
        return jobs.submit(tx, JobSpec(spider="shop"), job_id="same")

    results = race(*[partial(driver.do, submit)] * 2)

    assert {type(each) for each in results} == {Job, UnavailableError}
    assert driver.do(jobs.submit, JobSpec(spider="shop"), job_id="same").id == "same"


def test_a_database_that_cannot_be_opened_is_an_outage(tmp_path):
    db = Database(f"sqlite:///{tmp_path}/missing/crawl.db")

    with pytest.raises(UnavailableError, match="unable to open"), db.read() as tx:
        tx.size()
