import random
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy.exc import IntegrityError

from crawlplatform.errors import ConflictError
from scheduler.policy.specs import JobSpec
from scheduler.store.jobs import jobs
from scheduler.store.schedules import schedules, ticks
from tests.support.store_driver import START, race

SPEC = JobSpec(spider="shop")


def states(driver):
    return [tick.state for tick in driver.ticks()]


def next_hour(driver, hours=1, **delta):
    driver.pass_time(hours=hours, **delta)
    driver.cron()


def test_a_tick_fires_once_however_many_leaders_try(driver):
    driver.schedule()
    driver.pass_time(hours=1)

    race(*[driver.cron] * 4)

    [tick] = driver.ticks()
    [job] = driver.do(jobs.list_newest, limit=10)
    assert (tick.job_id, job.planned_at) == (job.id, START.replace(hour=1, second=0))


def test_a_schedule_never_has_two_active_jobs(driver):
    driver.schedule()

    outcomes = race(*[partial(driver.do, jobs.submit_for_schedule, "s", SPEC)] * 4)
    next_hour(driver)

    assert sum(isinstance(each, ConflictError) for each in outcomes) == 3
    assert states(driver) == ["skipped"]
    # Even for code that forgets to check.
    with pytest.raises(IntegrityError), driver.write() as tx:
        jobs.submit(tx, SPEC).active_schedule = "s"


@pytest.mark.parametrize(
    ("catch_up", "expected"),
    [
        ("latest", ["missed", "missed", "run"]),
        ("all", ["run", "pending", "pending"]),
        ("none", ["missed", "missed", "missed"]),
    ],
)
def test_catch_up_decides_what_runs_after_downtime(driver, catch_up, expected):
    driver.schedule(catch_up=catch_up)

    next_hour(driver, 3, minutes=20)

    assert states(driver) == expected
    assert all(tick.message for tick in driver.ticks())


def test_a_failover_is_not_downtime(driver):
    driver.schedule(catch_up="none")

    next_hour(driver, seconds=10)

    assert states(driver) == ["run"]


def test_catching_up_goes_in_order_and_costs_no_new_window(driver):
    driver.schedule(catch_up="all")
    next_hour(driver, 2, minutes=59)
    next_hour(driver, 0, minutes=1)

    hours = []
    for _ in range(3):
        attempt = driver.start()
        hours.append(driver.job(attempt.job_id).planned_at.hour)
        attempt.succeed()
        driver.cron()

    assert hours == [1, 2, 3]
    assert [tick.data for tick in driver.ticks()] == ["complete"] * 3


def test_a_long_outage_is_recorded_in_batches_and_only_its_end_runs(driver):
    driver.schedule(cron=None, every="1s")
    driver.pass_time(seconds=2 * ticks.BATCH + 10)

    for _ in range(3):
        driver.cron()

    assert states(driver) == ["missed"] * (2 * ticks.BATCH + 9) + ["run"]


def test_pausing_keeps_the_ticks_that_were_due_and_plans_no_more(driver):
    driver.schedule()
    driver.pass_time(hours=2)

    driver.do(schedules.set_paused, "s", paused=True)
    driver.schedule(priority=1)  # an edit does not resume it
    next_hour(driver, 5)
    driver.do(schedules.set_paused, "s", paused=False)
    next_hour(driver)

    assert [(tick.planned_at.hour, tick.state) for tick in driver.ticks()] == [
        (1, "missed"),
        (2, "missed"),
        (8, "run"),
    ]


def test_a_removed_spider_fails_the_ticks_job(driver):
    driver.schedule()
    driver.deploy("2", spiders=["other"])

    next_hour(driver)

    [tick] = driver.ticks()
    assert (driver.job(tick.job_id).reason, tick.data) == ("cannot_start", "none")
    assert "no spider 'shop'" in tick.message


def test_a_retry_refills_its_window_and_a_worse_one_does_not_empty_it(driver):
    driver.schedule()
    next_hour(driver)
    first = driver.start()
    first.crash()

    good = driver.do(lambda tx: jobs.retry(tx, jobs.get(tx, first.job_id)))
    driver.start().succeed(3, budget="max_pages = 3")
    driver.do(lambda tx: jobs.retry(tx, jobs.get(tx, first.job_id)))
    driver.start().crash()

    [tick] = driver.ticks()
    assert (tick.job_id, tick.data, tick.items) == (good.id, "partial", 3)


@pytest.mark.parametrize("catch_up", ["latest", "all", "none"])
def test_every_planned_time_has_exactly_one_tick_whatever_happens(driver, catch_up):
    chance = random.Random(catch_up)
    driver.schedule(catch_up=catch_up)

    for _ in range(40):
        driver.pass_time(minutes=chance.choice([0, 20, 60, 60, 200]))
        if chance.random() < 0.2:
            driver.schedule(catch_up=catch_up, priority=chance.randrange(9))
        if chance.random() < 0.5 and driver.do(jobs.active_for, "s"):
            driver.start().succeed()
        if chance.random() < 0.7:
            driver.cron()
    driver.cron()

    hours = range(1, (driver.now - START) // timedelta(hours=1) + 1)
    assert [tick.planned_at for tick in driver.ticks()] == [
        START.replace(second=0) + timedelta(hours=hour) for hour in hours
    ]
    ran = [tick.planned_at for tick in driver.ticks() if tick.state == "run"]
    assert [job.planned_at for job in driver.do(jobs.list_newest, limit=1000)][::-1] == ran
