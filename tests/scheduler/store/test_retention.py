import random

import pytest

from crawlplatform.errors import NotFoundError
from scheduler.store import retention
from scheduler.store.jobs import attempts
from scheduler.store.releases import releases
from scheduler.store.results import logs


def exhaust(world, step, *args):
    batches = 0
    while world.do(step, *args):
        batches += 1
    return batches


@pytest.fixture
def history(world):
    """A scheduled job with items, a failed one without, and one that is still running."""
    world.schedule()
    world.pass_time(hours=1)
    world.cron()
    (full := world.start()).succeed(retention.ROWS_PER_BATCH + 1)
    world.submit(retries=0)
    (empty := world.start()).crash()
    world.pass_time(hours=1)
    world.cron()
    (active := world.start()).send(0, "{}")
    world.pass_time(days=100)
    return full.job_id, empty.job_id, active.job_id


def test_an_expiring_job_takes_neither_items_nor_coverage_along(world, history):
    full, empty, active = history

    exhaust(world, retention.expire_jobs, world.now)

    with pytest.raises(NotFoundError):
        world.job(empty)
    assert len(world.items(full)) == retention.ROWS_PER_BATCH + 1
    assert world.ticks()[0].data == "complete"
    assert world.do(attempts.for_jobs, [world.job(full)]) == []
    assert world.do(logs.read, world.job(full), 0) == b""
    assert world.do(attempts.for_jobs, [world.job(active)])


def test_nothing_newer_than_the_cutoff_or_active_is_touched(world, history):
    full, _, active = history
    steps = (retention.expire_logs, retention.expire_items, retention.expire_jobs)

    assert [exhaust(world, step, world.job(full).finished_at) for step in steps] == [0, 0, 0]
    for step in (*steps, retention.expire_ticks):
        exhaust(world, step, world.now)

    assert world.items(active) == ["{}"]
    assert world.do(logs.read, world.job(active), 0)
    assert [tick.job_id for tick in world.ticks()] == [active]


def test_items_go_in_batches_and_an_expired_job_goes_with_the_last(world, history):
    full, *_ = history
    exhaust(world, retention.expire_jobs, world.now)

    assert exhaust(world, retention.expire_items, world.now) == 2

    with pytest.raises(NotFoundError):
        world.job(full)


def test_old_releases_go_unless_they_are_active_or_in_use(world):
    world.submit()
    for version in "23456":
        world.deploy(version)
    world.do(releases.roll_back, "crawlplatform", "3")

    exhaust(world, retention.expire_release, 2)

    assert [each.version for each in world.do(releases.history, "crawlplatform")] == [*"6531"]


def test_an_egg_larger_than_a_mysql_packet_comes_back_whole(world):
    egg = random.Random(0).randbytes(17 * 2**20)

    assert world.do(releases.read_egg, world.deploy("big", egg=egg).id) == egg
