from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, text, update
from sqlalchemy.orm import Session

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Heartbeat, Report
from scheduler.config import Config
from scheduler.services import protocol
from scheduler.store.jobs import attempts, jobs
from scheduler.store.tables import Attempt, Job
from tests.support.waiting import until


def send_heartbeat(running, token=None, **fields):
    """Return the attempt afterwards."""
    driver = running.driver
    protocol.heartbeat(driver.db, Config(), running.id, token or running.token, Heartbeat(**fields))
    return driver.attempts(running.job_id)[0]


def test_every_heartbeat_is_contact_but_only_a_new_count_is_progress(driver):
    driver.submit()
    running = driver.start()

    first = send_heartbeat(running, progress=1)
    same = send_heartbeat(running, progress=1, waiting="For a proxy.")
    further = send_heartbeat(running, progress=2)

    assert first.last_contact_at != first.started_at != first.progressed_at
    assert (same.progressed_at, same.waiting) == (first.progressed_at, "For a proxy.")
    assert first.last_contact_at <= same.last_contact_at <= further.progressed_at
    assert (further.progress, further.waiting) == (2, "")


def test_a_heartbeat_marks_a_job_that_ignores_robots_txt(driver):
    job_id = driver.submit()
    running = driver.start()

    progress = [send_heartbeat(running, progress=n, ignores_robots=True).progress for n in (1, 2)]

    assert (driver.job(job_id).ignores_robots, progress) == (True, [1, 2])


def test_a_heartbeat_after_the_final_report_is_not_contact(driver):
    driver.submit()
    running = driver.start()
    running.report()

    assert send_heartbeat(running, progress=1).last_contact_at == driver.now


def test_a_heartbeat_is_fenced_like_any_write(driver):
    driver.submit(retries=0)
    ended = driver.start()
    ended.crash()
    driver.submit()
    running = driver.start()

    with pytest.raises(ConflictError, match="already ended"):
        send_heartbeat(ended, progress=1)
    with pytest.raises(ConflictError, match="not its token"):
        send_heartbeat(running, "another", progress=1)
    with driver.write() as tx:
        job = jobs.get(tx, running.job_id)
        attempts.for_jobs(tx, [job])[0].generation = job.generation
        job.generation += 1
    with pytest.raises(ConflictError, match="started over"):
        send_heartbeat(running, progress=1)


@pytest.mark.servers
@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_heartbeat_that_meets_the_final_report_takes_no_lock_out_of_order(driver):
    driver.submit()
    running = driver.start()

    def is_blocking(tx):
        waiters = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        return tx.scalar(text(waiters))

    # Plain sessions, because a write of the product may not wait for a test.
    engine = driver.db.unlimited_engine()
    with ThreadPoolExecutor(1) as pool, Session(engine) as report, Session(engine) as next_write:
        next_write.execute(select(Job).with_for_update())
        report.execute(update(Attempt).values(report=Report(close_reason="finished")))
        beating = pool.submit(send_heartbeat, running, progress=1)
        until(lambda: is_blocking(report))
        report.commit()
        until(lambda: is_blocking(next_write))

        next_write.execute(select(Attempt).with_for_update(nowait=True))

    assert beating.result().progress == 1
