import asyncio

import pytest

from scheduler.api import job_watcher
from scheduler.api.job_watcher import JobWatcher
from scheduler.store.jobs import jobs
from scheduler.store.results import logs
from scheduler.store.tasks import url_crawls
from tests.support.waiting import MAX_WAIT_SECONDS


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, MAX_WAIT_SECONDS))


def test_one_query_serves_every_waiter_and_wakes_only_those_whose_job_has_changed(
    db, driver, monkeypatch
):
    quiet, talking = driver.submit(), driver.submit()
    driver.do(lambda tx: logs.append_scheduler_line(tx, jobs.get(tx, talking), "hello"))
    reads, read = [], job_watcher.read_activity
    monkeypatch.setattr(job_watcher, "read_activity", lambda *args: reads.append(1) or read(*args))

    async def wait():
        watcher = JobWatcher(db, interval_seconds=3600)
        waiting = [
            asyncio.create_task(watcher.wait(job_id, lambda activity: activity.log_size > 0))
            for job_id in [quiet, talking] * 50
        ]
        await asyncio.gather(*waiting[1::2])
        return [task.done() for task in waiting[::2]]

    assert run(wait()) == [False] * 50
    assert len(reads) == 1


def test_a_waiter_is_woken_by_a_task_that_is_queued_while_it_waits(db, driver):
    driver.deploy("2", spiders=["page"])
    driver.do(url_crawls.submit, "https://example.com/1", {}, workers=1)
    [job] = driver.do(jobs.list_newest, limit=1)
    seen = []

    def has_two_tasks(activity):
        seen.append(activity.queued_tasks)
        if len(seen) == 1:
            driver.do(url_crawls.submit, "https://example.com/2", {}, workers=1)
        return activity.queued_tasks == 2

    run(JobWatcher(db, 0.01).wait(job.id, has_two_tasks))

    assert seen == [1, 2]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_waiter_is_woken_if_its_job_is_gone_or_cannot_be_read(db, driver, monkeypatch):
    run(JobWatcher(db, 0.01).wait("gone", lambda _: False))

    monkeypatch.setattr(job_watcher, "read_activity", lambda *_: 1 / 0)
    run(JobWatcher(db, 0.01).wait(driver.submit(), lambda _: False))
