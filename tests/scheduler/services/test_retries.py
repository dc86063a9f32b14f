"""What a retry does to its window, and to its schedule."""

import random
from datetime import timedelta

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from crawlplatform.protocol import Role
from scheduler.services import coverage, jobs, replays, schedules
from scheduler.services.reruns import WhichSpec
from scheduler.store.alerts import alerts
from scheduler.store.schedules import health_records
from tests.support.windows import (
    LOSS,
    changes_of,
    export_of,
    finish,
    history_of,
    loaded_from_feed,
    products,
    window,
)

pytestmark = [pytest.mark.usefixtures("driven_clock"), pytest.mark.long]


def retry(driver, job, spec=WhichSpec.ORIGINAL):
    driver.pass_time(minutes=1)
    return jobs.retry(driver.db, Role.ADMIN, job.id, spec)


def replay(driver, job, spec=WhichSpec.ORIGINAL):
    return replays.replay_job(driver.db, Role.ADMIN, job.id, spec)


def prices(driver):
    """Return each window's price, once the export, the history, the feed and the ticks agree."""
    ticks = [tick for tick in driver.ticks() if tick.data != "none"]
    exported = [row for row in export_of(driver) if row["sku"] == 0]
    history = history_of(driver, driver.job(ticks[0].job_id), "0")
    assert [row["_job"] for row in exported] == [tick.job_id for tick in ticks]
    assert [entry["job"] for entry in history] == [tick.job_id for tick in ticks]
    found = [row["price"] for row in exported]
    assert [items[0]["price"] for items in loaded_from_feed(driver)] == found
    return found


def test_the_retry_of_a_complete_window_changes_none_of_the_schedules_data(driver):
    driver.schedule(key="sku", archive=True)
    old, following = window(driver, products(28, "1")), window(driver, products(28, "1"))

    assert jobs.effects_of_retry(driver.db, old.id).window_kept_by == old.id
    assert "stay out of the schedule's data" in retry(driver, old).warnings[0]
    again = finish(driver, products(28, "7"))
    replay(driver, again)
    finish(driver, products(28, "7"))

    assert (again.state, again.planned_at, again.left_out) == ("succeeded", old.planned_at, True)
    assert f"already has the complete data of job {old.id}" in again.message
    assert prices(driver) == ["1", "1"]
    assert changes_of(driver, following) == []


def test_a_refill_says_when_it_was_fetched_and_makes_up_no_change_in_the_next_job(driver):
    driver.schedule(key="sku")
    _, failed, following = (window(driver, each) for each in (products(3), [], products(3)))
    driver.pass_time(minutes=20)

    retry(driver, failed)
    refill = finish(driver, products(3, "7"))

    assert prices(driver) == ["1", "7", "1"]
    assert changes_of(driver, following) == []
    windows = coverage.list_windows(driver.db, "s", 9, None).results
    assert [each.fetched_at for each in windows] == [None, driver.now, None]
    assert {row["_job"] for row in export_of(driver) if "_fetched_at" in row} == {refill.id}
    assert ["fetched_at" in each for each in history_of(driver, refill, "0")] == [
        False,
        True,
        False,
    ]


def test_the_next_job_is_compared_with_a_refill_that_came_before_it(driver):
    driver.schedule(key="sku")
    window(driver, products(1, "1"))
    retry(driver, window(driver, []))
    finish(driver, products(1, "2"))

    assert changes_of(driver, window(driver, products(1, "2"))) == []


def test_a_refill_gives_way_to_a_replay_that_ended_while_it_ran(driver):
    driver.schedule(key="sku", archive=True)
    failed = window(driver, [])
    retry(driver, failed)
    refill = driver.start()
    replay(driver, failed)
    finish(driver, products(1, "5"))

    refill.send(0, '{"sku": 0, "price": "7"}')
    refill.report(items=1)
    refill.exit(code=0)

    assert prices(driver) == ["5"]


def test_a_job_that_starts_after_its_window_has_ended_says_when_it_did(driver):
    driver.schedule(catch_up="all")
    driver.pass_time(hours=2)
    driver.cron()
    late = finish(driver, products(1))
    driver.cron()

    assert (late.fetched_at, finish(driver, products(1)).fetched_at) == (driver.now, None)


@pytest.mark.parametrize("seed", range(8))
def test_complete_data_is_never_replaced_by_data_that_was_fetched_later(driver, seed):
    chance = random.Random(seed)
    driver.schedule(key="sku", archive=True, checks={"compare": False})
    fetched = {(first := window(driver, products(1, 0), **LOSS)).id: 0}
    complete = None

    for now in range(1, 10):
        source = driver.job(chance.choice(list(fetched)))
        queued = chance.choice([replay, retry])(driver, source)
        fetched[queued.id] = fetched[source.id] if queued.replay_of else now
        finish(driver, products(1, fetched[queued.id]), **chance.choice([{}, LOSS]))
        [price] = prices(driver)

        assert complete is None or price <= complete
        if driver.ticks()[0].data == "complete":
            complete = price
    assert driver.ticks()[0].planned_at == first.planned_at


@pytest.mark.parametrize("items", [[], products(1)])
def test_a_refill_skips_no_tick_and_leaves_the_schedules_health_alone(driver, items):
    driver.schedule(alert_after=1)
    failed = window(driver, [])
    if not items:
        window(driver, products(1))

    def health():
        opened = driver.do(alerts.list_newest, limit=9, is_open=True)
        return driver.do(health_records.by_schedule, ["s"]), [each.title for each in opened]

    before = health()
    retry(driver, failed)
    refill = driver.start()
    with pytest.raises(ConflictError, match="is retrying it already"):
        retry(driver, failed)
    driver.pass_time(hours=1)
    driver.cron()
    refill.succeed(len(items))

    assert health() == before
    assert (driver.ticks()[-1].state, driver.ticks()[-1].job_state) == ("run", "queued")


@pytest.mark.parametrize("run_again", [retry, replay])
def test_an_outdated_spec_is_named_and_the_present_one_is_offered(driver, run_again):
    driver.schedule(args={"country": "xx"}, archive=True)
    failed = window(driver, [])
    driver.schedule(args={"country": "de"}, archive=True)

    old = run_again(driver, failed)
    finish(driver, [])
    new = run_again(driver, failed, WhichSpec.PRESENT)
    finish(driver, products(1))

    assert (old.spec.args, new.spec.args) == ({"country": "xx"}, {"country": "de"})
    assert "args.country was xx, and is now de" in old.warnings[0]
    assert new.warnings == []
    assert [(tick.job_id, tick.data) for tick in driver.ticks()] == [(new.id, "complete")]


def test_a_run_by_hand_counts_towards_health_again_only_with_the_present_spec(driver):
    driver.schedule(args={"country": "xx"})
    schedules.run_now(driver.db, "s")
    failed = finish(driver, [])
    driver.schedule(args={"country": "de"})

    retry(driver, failed)
    assert finish(driver, products(1)).left_out
    assert export_of(driver) == []
    assert schedules.get(driver.db, "s").health == "failing"
    retry(driver, failed, WhichSpec.PRESENT)
    finish(driver, products(1))
    assert schedules.get(driver.db, "s").health == "healthy"


def test_a_job_without_a_schedule_has_no_present_spec(driver):
    driver.submit(retries=0, archive=True)
    job = finish(driver, [])

    for run_again in (retry, replay):
        with pytest.raises(ConflictError, match="has no schedule"):
            run_again(driver, job, WhichSpec.PRESENT)


def test_failed_windows_stay_replayable_however_far_back_they_are(driver):
    driver.schedule(archive=True)
    failed = window(driver, [])
    driver.pass_time(days=9)
    driver.cron()
    finish(driver, products(1))

    assert [job.id for job in replays.replayable_failures(driver.db, "s")] == [failed.id]
    replays.replay_schedule(driver.db, Role.ADMIN, "s", driver.now - timedelta(99), failed=True)
    assert replays.replayable_failures(driver.db, "s") == []


def test_accepting_a_job_after_its_refill_leaves_all_readers_with_the_refill(driver):
    driver.schedule(key="sku")
    window(driver, products(100, "1"))
    unusual = window(driver, products(10, "5"))
    retry(driver, unusual)
    finish(driver, products(100, "7"))

    jobs.accept(driver.db, unusual.id)

    assert prices(driver) == ["1", "7"]


def test_refilling_a_partial_window_loses_no_items_and_rewrites_no_later_changes(driver):
    driver.schedule(key="sku", checks={"compare": False})
    window(driver, products(9, "1"))
    partial, following = window(driver, products(8, "2"), **LOSS), window(driver, products(8, "2"))
    before = changes_of(driver, following)

    retry(driver, partial)
    assert "has the fuller data" in finish(driver, products(3, "7"), **LOSS).message
    assert prices(driver) == ["1", "2", "2"]
    retry(driver, partial)
    finish(driver, products(9, "7"))

    assert prices(driver) == ["1", "7", "2"]
    assert changes_of(driver, following) == before


def test_a_complete_window_is_not_retried_while_an_older_scheduler_could_replace_it(driver):
    driver.schedule()
    job = window(driver, products(1))
    driver.start_replica("old", "0.1.0")

    with pytest.raises(InvalidError, match="upgrade or stop that scheduler"):
        jobs.retry(driver.db, Role.ADMIN, job.id)
