"""Everyday writes must not read history. SQLite has no statistics, and can choose a bad index."""

from datetime import timedelta

import pytest
from sqlalchemy import insert, select

from crawlplatform.protocol import TaskExchange
from scheduler.policy.placement import PAGE_LABEL
from scheduler.store.jobs import attempts
from scheduler.store.releases import releases
from scheduler.store.tables import Job, TaskRow, Tick
from scheduler.store.tasks import task_claims, url_crawls
from tests.support.sqlite_steps import counting_steps

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

HISTORY = 2000


def add_copies(driver, table, condition, changes_for):
    with driver.write() as tx:
        row = dict(tx.execute(select(table.__table__).where(condition)).mappings().first())
        rows = [row | changes_for(number) for number in range(1, HISTORY)]
        tx.connection().execute(insert(table.__table__), rows)


def run_a_window(driver):
    driver.pass_time(hours=1)
    driver.cron()
    driver.start().succeed()


def submit_and_claim_a_url(driver):
    driver.do(url_crawls.submit, "http://a.example/", {}, workers=1)
    with driver.write() as tx:
        found = attempts.lock(tx, attempts.list_active(tx)[0].id)
        assert task_claims.exchange(tx, *found, TaskExchange(want=1), timedelta(1)).orders
        task_claims.release(tx, *found)


def check_the_release(driver):
    driver.do(lambda tx: releases.in_use(tx, releases.get(tx, "crawlplatform").id))


@pytest.mark.parametrize("work", [run_a_window, submit_and_claim_a_url, check_the_release])
@pytest.mark.long
def test_work_costs_the_same_after_thousands_of_jobs_ticks_and_tasks(driver, work):
    def cost():
        with counting_steps(driver.db) as steps:
            work(driver)
        return len(steps)

    def past(number):
        return driver.now - timedelta(days=9, hours=number)

    driver.deploy("2", spiders=("shop", "page"))
    driver.schedule()
    run_a_window(driver)
    task = driver.do(url_crawls.submit, "http://a.example/", {}, workers=1)
    driver.check_in(labels=[PAGE_LABEL])
    driver.claim(driver.assign()[0].attempt_id)
    before = cost()

    add_copies(driver, Tick, Tick.schedule == "s", lambda n: {"planned_at": past(n)})
    add_copies(driver, TaskRow, TaskRow.id == task.id, lambda n: {"job_number": -n, "id": None})
    add_copies(
        driver, Job, Job.schedule == "s", lambda n: {"number": -n, "id": str(n), "as_of": past(n)}
    )

    assert cost() < before + 50
