import random
from datetime import timedelta
from functools import partial

import pytest

from crawlplatform.errors import ConflictError, UnavailableError
from scheduler.policy.specs import JobSpec
from scheduler.store.jobs import jobs
from scheduler.store.schedules import schedules, ticks
from tests.support.world import START, race

SPEC = JobSpec(spider="shop")


def states(world):
    return [tick.state for tick in world.ticks()]


def next_hour(world, hours=1, **delta):
    world.pass_time(hours=hours, **delta)
    world.cron()


def test_a_tick_fires_once_however_many_leaders_try(world):
    world.schedule()
    world.pass_time(hours=1)

    race(*[world.cron] * 4)

    [tick] = world.ticks()
    [job] = world.do(jobs.list_newest, limit=10)
    assert (tick.job_id, job.planned_at) == (job.id, START.replace(hour=1, second=0))


def test_a_schedule_never_has_two_active_jobs(world):
    world.schedule()

    outcomes = race(*[partial(world.do, jobs.submit_for_schedule, "s", SPEC)] * 4)
    next_hour(world)

    assert sum(isinstance(each, ConflictError) for each in outcomes) == 3
    assert states(world) == ["skipped"]
    # Even for code that forgets to check.
    with pytest.raises(UnavailableError), world.write() as tx:
        jobs.submit(tx, SPEC).active_schedule = "s"


@pytest.mark.parametrize(
    ("catch_up", "expected"),
    [
        ("latest", ["missed", "missed", "run"]),
        ("all", ["run", "pending", "pending"]),
        ("none", ["missed", "missed", "missed"]),
    ],
)
def test_catch_up_decides_what_runs_after_downtime(world, catch_up, expected):
    world.schedule(catch_up=catch_up)

    next_hour(world, 3, minutes=20)

    assert states(world) == expected
    assert all(tick.message for tick in world.ticks())


def test_a_failover_is_not_downtime(world):
    world.schedule(catch_up="none")

    next_hour(world, seconds=10)

    assert states(world) == ["run"]


def test_catching_up_goes_in_order_and_costs_no_new_window(world):
    world.schedule(catch_up="all")
    next_hour(world, 2, minutes=59)
    next_hour(world, 0, minutes=1)

    hours = []
    for _ in range(3):
        attempt = world.start()
        hours.append(world.job(attempt.job_id).planned_at.hour)
        attempt.succeed()
        world.cron()

    assert hours == [1, 2, 3]
    assert [tick.data for tick in world.ticks()] == ["complete"] * 3


def test_a_long_outage_is_recorded_in_batches_and_only_its_end_runs(world):
    world.schedule(cron=None, every="1s")
    world.pass_time(seconds=2 * ticks.BATCH + 10)

    for _ in range(3):
        world.cron()

    assert states(world) == ["missed"] * (2 * ticks.BATCH + 9) + ["run"]


def test_pausing_keeps_the_ticks_that_were_due_and_plans_no_more(world):
    world.schedule()
    world.pass_time(hours=2)

    world.do(schedules.set_paused, "s", paused=True)
    world.schedule(priority=1)  # an edit does not resume it
    next_hour(world, 5)
    world.do(schedules.set_paused, "s", paused=False)
    next_hour(world)

    assert [(tick.planned_at.hour, tick.state) for tick in world.ticks()] == [
        (1, "missed"),
        (2, "missed"),
        (8, "run"),
    ]


def test_a_spider_that_has_gone_fails_the_ticks_job(world):
    world.schedule()
    world.deploy("2", spiders=["other"])

    next_hour(world)

    [tick] = world.ticks()
    assert (world.job(tick.job_id).reason, tick.data) == ("cannot_start", "none")
    assert "no spider 'shop'" in tick.message


def test_a_retry_refills_its_window_and_a_worse_one_does_not_empty_it(world):
    world.schedule()
    next_hour(world)
    first = world.start()
    first.crash()

    good = world.do(lambda tx: jobs.retry(tx, jobs.get(tx, first.job_id)))
    world.start().succeed(3, budget="max_pages = 3")
    world.do(lambda tx: jobs.retry(tx, jobs.get(tx, first.job_id)))
    world.start().crash()

    [tick] = world.ticks()
    assert (tick.job_id, tick.data, tick.items) == (good.id, "partial", 3)


@pytest.mark.parametrize("catch_up", ["latest", "all", "none"])
def test_every_planned_time_has_exactly_one_tick_whatever_happens(world, catch_up):
    chance = random.Random(catch_up)
    world.schedule(catch_up=catch_up)

    for _ in range(40):
        world.pass_time(minutes=chance.choice([0, 20, 60, 60, 200]))
        if chance.random() < 0.2:
            world.schedule(catch_up=catch_up, priority=chance.randrange(9))
        if chance.random() < 0.5 and world.do(jobs.active_for, "s"):
            world.start().succeed()
        if chance.random() < 0.7:
            world.cron()
    world.cron()

    hours = range(1, (world.now - START) // timedelta(hours=1) + 1)
    assert [tick.planned_at for tick in world.ticks()] == [
        START.replace(second=0) + timedelta(hours=hour) for hour in hours
    ]
    ran = [tick.planned_at for tick in world.ticks() if tick.state == "run"]
    assert [job.planned_at for job in world.do(jobs.list_newest, limit=1000)][::-1] == ran
