"""Feeds, webhooks and schedules that follow another."""

import json
from functools import partial

import pytest

from crawlplatform.errors import ConflictError, InvalidError, UnavailableError
from scheduler.store import retention
from scheduler.store.jobs import jobs, replays
from scheduler.store.results import feeds, webhooks
from scheduler.store.schedules import schedules
from tests.support.store_driver import race

HOOK = "http://hook.test/"


def window(driver, count=2):
    driver.pass_time(hours=1)
    driver.cron()
    (running := driver.start()).succeed(count)
    return running.job_id


def drain(driver, cursor=None):
    """The job of each item, read one at a time, and the last cursor."""
    seen = []
    while found := driver.do(feeds.read, "s", cursor, 1):
        [(cursor, _)] = found[1]
        cursor = feeds.FeedCursor.parse(str(cursor))
        seen.append(found[0].id)
    return seen, cursor


def test_a_feed_is_in_order_of_completion_and_skips_failed_and_empty_jobs(driver):
    driver.schedule(archive=True, checks={"min_items": 0})
    first = window(driver)
    window(driver, 0)
    driver.pass_time(hours=1)
    driver.cron()
    slow = driver.start()
    driver.do(lambda tx: replays.submit(tx, jobs.get(tx, first)))
    (replay := driver.start()).succeed(1)

    seen, cursor = drain(driver)
    slow.succeed(2)
    driver.pass_time(hours=1)
    driver.cron()
    driver.start().crash()

    assert seen == [first, first, replay.job_id]
    assert drain(driver, cursor)[0] == [slow.job_id] * 2


def test_jobs_that_end_at_once_each_get_a_place(driver):
    driver.schedule(archive=True)
    running = []
    for job_id in [window(driver, 1) for _ in range(4)]:
        driver.do(lambda tx, job_id=job_id: replays.submit(tx, jobs.get(tx, job_id)))
        running.append(each := driver.start())
        each.send(0, "{}")
        each.report(items=1)

    for each, result in zip(
        running, race(*(partial(r.exit, code=0) for r in running)), strict=True
    ):
        if isinstance(result, UnavailableError):
            each.exit(code=0)

    assert sorted(drain(driver)[0][4:]) == sorted(each.job_id for each in running)


def test_expired_items_are_an_error_only_for_a_reader_that_missed_them(driver):
    driver.schedule()
    window(driver)
    _, behind = drain(driver)
    window(driver)
    _, current = drain(driver)
    last = window(driver)
    while driver.do(retention.expire_items, driver.now):
        pass

    assert drain(driver)[0] == drain(driver, current)[0] == [last] * 2
    with pytest.raises(ConflictError, match="there is a gap"):
        drain(driver, behind)
    with pytest.raises(ConflictError, match="before a restore"):
        drain(driver, current._replace(stamp="another"))


@pytest.mark.parametrize(
    ("catch_up", "states"), [("latest", "run missed run"), ("all", "run run pending")]
)
def test_a_schedule_with_after_gets_a_tick_for_every_later_success(driver, catch_up, states):
    driver.schedule()
    window(driver)
    driver.schedule("next", cron=None, after="s", catch_up=catch_up, priority=1)
    window(driver)
    driver.cron()
    busy = driver.start()
    window(driver)
    window(driver)
    busy.succeed()

    driver.cron()

    assert [tick.state for tick in driver.ticks("next")] == states.split()


@pytest.mark.parametrize(("followed", "words"), [("b", "is a circle"), ("c", "would not exist")])
def test_a_chain_of_after_must_start_at_a_timed_schedule(driver, followed, words):
    driver.schedule("a", cron=None, after=followed)
    driver.schedule("b", cron=None, after="a")

    with pytest.raises(InvalidError, match=words):
        driver.do(schedules.check_chains)


def test_every_ended_job_has_a_webhook_that_is_retried_until_delivered(driver):
    driver.submit(on_finish=HOOK, retries=0)
    driver.start().crash()

    unanswered = driver.do(webhooks.claim, HOOK)
    assert driver.do(webhooks.claim, HOOK) is None
    driver.pass_time(seconds=30)
    for error in ["HTTP 500"] * 30 + [""]:
        assert driver.do(webhooks.claim, HOOK).id == unanswered.id
        driver.do(webhooks.record_delivery, unanswered.id, error)
        assert driver.do(webhooks.urls_due, [], 9) == []
        driver.pass_time(minutes=10)

    assert driver.do(webhooks.urls_due, [], 9) == []
    assert json.loads(unanswered.payload)["reason"] == "crashed"
