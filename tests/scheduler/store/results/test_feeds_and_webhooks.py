"""Feeds, webhooks and schedules that follow another."""

import json
from functools import partial

import pytest

from crawlplatform.errors import ConflictError, InvalidError, UnavailableError
from scheduler.store import retention
from scheduler.store.jobs import jobs, replays
from scheduler.store.results import feeds, webhooks
from scheduler.store.schedules import schedules
from tests.support.world import race

HOOK = "http://hook.test/"


def window(world, count=2):
    world.pass_time(hours=1)
    world.cron()
    (running := world.start()).succeed(count)
    return running.job_id


def drain(world, cursor=None):
    """The job of each item, read one at a time, and the last cursor."""
    seen = []
    while found := world.do(feeds.read, "s", cursor, 1):
        [(cursor, _)] = found[1]
        cursor = feeds.FeedCursor.parse(str(cursor))
        seen.append(found[0].id)
    return seen, cursor


def test_a_feed_goes_by_completion_and_passes_over_failed_and_empty_jobs(world):
    world.schedule(archive=True, checks={"min_items": 0})
    first = window(world)
    window(world, 0)
    world.pass_time(hours=1)
    world.cron()
    slow = world.start()
    world.do(lambda tx: replays.submit(tx, jobs.get(tx, first)))
    (replay := world.start()).succeed(1)

    seen, cursor = drain(world)
    slow.succeed(2)
    world.pass_time(hours=1)
    world.cron()
    world.start().crash()

    assert seen == [first, first, replay.job_id]
    assert drain(world, cursor)[0] == [slow.job_id] * 2


def test_jobs_that_end_at_once_each_get_a_place(world):
    world.schedule(archive=True)
    running = []
    for job_id in [window(world, 1) for _ in range(4)]:
        world.do(lambda tx, job_id=job_id: replays.submit(tx, jobs.get(tx, job_id)))
        running.append(each := world.start())
        each.send(0, "{}")
        each.report(items=1)

    for each, result in zip(
        running, race(*(partial(r.exit, code=0) for r in running)), strict=True
    ):
        if isinstance(result, UnavailableError):
            each.exit(code=0)

    assert sorted(drain(world)[0][4:]) == sorted(each.job_id for each in running)


def test_expired_items_are_a_named_gap_only_for_a_reader_that_missed_them(world):
    world.schedule()
    window(world)
    _, behind = drain(world)
    window(world)
    _, current = drain(world)
    last = window(world)
    while world.do(retention.expire_items, world.now):
        pass

    assert drain(world)[0] == drain(world, current)[0] == [last] * 2
    with pytest.raises(ConflictError, match="there is a gap"):
        drain(world, behind)
    with pytest.raises(ConflictError, match="before a restore"):
        drain(world, current._replace(stamp="another"))


@pytest.mark.parametrize(
    ("catch_up", "states"), [("latest", "run missed run"), ("all", "run run pending")]
)
def test_a_follower_accounts_for_every_success_after_it_was_made(world, catch_up, states):
    world.schedule()
    window(world)
    world.schedule("next", cron=None, after="s", catch_up=catch_up, priority=1)
    window(world)
    world.cron()
    busy = world.start()
    window(world)
    window(world)
    busy.succeed()

    world.cron()

    assert [tick.state for tick in world.ticks("next")] == states.split()


@pytest.mark.parametrize(("followed", "words"), [("b", "is a circle"), ("c", "would not exist")])
def test_after_must_lead_to_a_clock(world, followed, words):
    world.schedule("a", cron=None, after=followed)
    world.schedule("b", cron=None, after="a")

    with pytest.raises(InvalidError, match=words):
        world.do(schedules.check_chains)


def test_a_webhook_is_owed_for_any_end_until_it_is_taken(world):
    world.submit(on_finish=HOOK, retries=0)
    world.start().crash()

    unanswered = world.do(webhooks.claim, HOOK)
    assert world.do(webhooks.claim, HOOK) is None
    world.pass_time(seconds=30)
    for error in ["HTTP 500"] * 30 + [""]:
        assert world.do(webhooks.claim, HOOK).id == unanswered.id
        world.do(webhooks.record_delivery, unanswered.id, error)
        assert world.do(webhooks.urls_due, [], 9) == []
        world.pass_time(minutes=10)

    assert world.do(webhooks.urls_due, [], 9) == []
    assert json.loads(unanswered.payload)["reason"] == "crashed"
