import random

import pytest

from crawlplatform.errors import NotFoundError
from scheduler.store import retention
from scheduler.store.jobs import attempts
from scheduler.store.releases import releases
from scheduler.store.results import logs


def exhaust(driver, step, *args):
    batches = 0
    while driver.do(step, *args):
        batches += 1
    return batches


@pytest.fixture
def history(driver):
    """A scheduled job with items, a failed one without, and one that is still running."""
    driver.schedule()
    driver.pass_time(hours=1)
    driver.cron()
    (full := driver.start()).succeed(retention.ROWS_PER_BATCH + 1)
    driver.submit(retries=0)
    (empty := driver.start()).crash()
    driver.pass_time(hours=1)
    driver.cron()
    (active := driver.start()).send(0, "{}")
    driver.pass_time(days=100)
    return full.job_id, empty.job_id, active.job_id


def test_an_expired_job_keeps_its_items_and_its_tick(driver, history):
    full, empty, active = history

    exhaust(driver, retention.expire_jobs, driver.now)

    with pytest.raises(NotFoundError):
        driver.job(empty)
    assert len(driver.items(full)) == retention.ROWS_PER_BATCH + 1
    assert driver.ticks()[0].data == "complete"
    assert driver.do(attempts.for_jobs, [driver.job(full)]) == []
    assert driver.do(logs.read, driver.job(full), 0) == b""
    assert driver.do(attempts.for_jobs, [driver.job(active)])


def test_nothing_newer_than_the_cutoff_or_active_is_touched(driver, history):
    full, _, active = history
    steps = (retention.expire_logs, retention.expire_items, retention.expire_jobs)

    assert [exhaust(driver, step, driver.job(full).finished_at) for step in steps] == [0, 0, 0]
    for step in (*steps, retention.expire_ticks):
        exhaust(driver, step, driver.now)

    assert driver.items(active) == ["{}"]
    assert driver.do(logs.read, driver.job(active), 0)
    assert [tick.job_id for tick in driver.ticks()] == [active]


def test_items_are_deleted_in_batches_and_an_expired_job_with_the_last(driver, history):
    full, *_ = history
    exhaust(driver, retention.expire_jobs, driver.now)

    assert exhaust(driver, retention.expire_items, driver.now) == 2

    with pytest.raises(NotFoundError):
        driver.job(full)


def test_old_releases_are_deleted_unless_they_are_active_or_in_use(driver):
    driver.submit()
    for version in "23456":
        driver.deploy(version)
    driver.do(releases.roll_back, "crawlplatform", "3")

    exhaust(driver, retention.expire_release, 2)

    assert [each.version for each in driver.do(releases.history, "crawlplatform")] == [*"6531"]


def test_an_egg_larger_than_a_mysql_packet_comes_back_whole(driver):
    egg = random.Random(0).randbytes(17 * 2**20)

    assert driver.do(releases.read_egg, driver.deploy("big", egg=egg).id) == egg
