"""Globs in the calls that list and change schedules."""

from datetime import timedelta

import pytest

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from crawlplatform.protocol import Role
from scheduler.policy.windows import WindowOutcome
from scheduler.services import coverage, jobs, many_schedules, replays, schedules
from scheduler.store.schedules import listings
from tests.support.store_driver import START
from tests.support.windows import finish, products

pytestmark = pytest.mark.usefixtures("driven_clock")


@pytest.fixture
def db_with_shops(driver):
    for name in ("shop-a", "shop-b", "shop-c", "news"):
        driver.schedule(name, archive=True)
    return driver.db


def names(db, glob=""):
    return [each.name for each in schedules.list_by_name(db, 100, "", glob).results]


def run(driver, name, items):
    driver.pass_time(seconds=1)
    schedules.run_now(driver.db, name)
    return finish(driver, items)


def test_only_the_schedules_that_match_are_paused_and_resumed(db_with_shops):
    db = db_with_shops

    many_schedules.set_paused(db, "shop-*", paused=True)
    resumed = many_schedules.set_paused(db, "shop-[ab]", paused=False)

    assert [each.name for each in resumed.results] == ["shop-a", "shop-b"]
    assert [name for name in names(db) if schedules.get(db, name).paused] == ["shop-c"]


def test_a_misspelt_part_changes_nothing(db_with_shops):
    with pytest.raises(NotFoundError, match=r"no schedule matches 'nwes\*'"):
        many_schedules.remove(db_with_shops, "shop-*,nwes*")
    assert len(names(db_with_shops)) == 4


def test_a_schedule_with_an_active_job_is_skipped_and_the_others_run(db_with_shops):
    active = schedules.run_now(db_with_shops, "shop-b")

    done = many_schedules.run_now(db_with_shops, "shop-*")

    assert [job.schedule for job in done.results] == ["shop-a", "shop-c"]
    assert [(each.schedule, active.id in each.why) for each in done.skipped] == [("shop-b", True)]
    with pytest.raises(ConflictError, match="for shop-a: shop-a already has an active job"):
        many_schedules.run_now(db_with_shops, "shop-*")


def test_too_many_runs_are_refused_before_the_first(db_with_shops, monkeypatch):
    monkeypatch.setattr(many_schedules, "MAX_RUNS", 2)

    with pytest.raises(InvalidError, match="3 schedules match"):
        many_schedules.run_now(db_with_shops, "shop-*")
    assert jobs.list_newest(db_with_shops, 9).results == []


def test_a_chain_is_removed_whole_or_not_at_all(driver, db_with_shops):
    driver.schedule("shop-d", cron=None, after="shop-a")
    driver.schedule("tail", cron=None, after="shop-d", paused=True)

    with pytest.raises(InvalidError, match="tail would follow shop-d"):
        many_schedules.remove(driver.db, "shop-*")
    assert len(names(driver.db)) == 6
    assert many_schedules.remove(driver.db, "shop-*,tail").skipped == []
    assert names(driver.db) == ["news"]


def test_each_schedules_unusual_job_is_accepted(driver, db_with_shops):
    for name in ("shop-a", "shop-b", "news"):
        run(driver, name, products(100))
        assert run(driver, name, products(5)).reason == "unusual"

    done = many_schedules.accept(driver.db, "shop-*")

    assert [(job.schedule, job.reason) for job in done.results] == [
        ("shop-a", "accepted"),
        ("shop-b", "accepted"),
    ]
    assert [each.schedule for each in done.skipped] == ["shop-c"]


def test_windows_of_the_same_time_are_all_replayed_within_one_limit(driver, monkeypatch):
    for name in ("shop-a", "shop-b"):
        driver.schedule(name, archive=True)
    driver.pass_time(hours=1)
    driver.cron()
    driver.check_in(labels=["archive"])
    for assignment in driver.assign():
        driver.claim(assignment.attempt_id).succeed()

    def replay():
        return many_schedules.replay(driver.db, Role.ADMIN, "shop-*", START, failed=False)

    monkeypatch.setattr(replays, "MAX_REPLAYS", 1)
    with pytest.raises(InvalidError, match="over 1 jobs"):
        replay()
    monkeypatch.setattr(replays, "MAX_REPLAYS", 2)
    assert [job.schedule for job in replay().results] == ["shop-a", "shop-b"]


def test_lists_are_narrowed_by_a_glob_that_may_match_nothing(driver, db_with_shops):
    db = db_with_shops
    driver.pass_time(hours=1)
    driver.cron()

    def of_jobs(glob):
        return sorted(job.schedule for job in jobs.list_newest(db, 9, schedule=glob).results)

    first = schedules.list_by_name(db, 2, "", "shop-*")
    assert [each.name for each in schedules.list_by_name(db, 2, first.next, "shop-*").results] == [
        "shop-c"
    ]
    assert of_jobs("*-a,news,x*") == names(db, "*-a,news,x*") == ["news", "shop-a"]
    assert of_jobs("x*") == names(db, "x*") == []
    assert [each.schedule for each in coverage.summarize(db, None, 9, "", "n*").results] == ["news"]
    found = driver.do(listings.list_by_name, unhealthy=False, limit=9, search="*-[bc]")
    assert [each.schedule.name for each in found] == ["shop-b", "shop-c"]


def test_pages_of_windows_lose_none_that_share_a_time(driver, db_with_shops):
    for _ in range(2):
        driver.pass_time(hours=1)
        driver.cron()

    first = coverage.list_windows_of_glob(driver.db, "shop-*", 2, None)
    second = coverage.list_windows_of_glob(driver.db, "shop-*", 2, first.results[-1].planned_at)
    active = coverage.list_windows_of_glob(driver.db, "n*", 9, None, None, WindowOutcome.ACTIVE)

    for page in (first, second):
        assert [each.schedule for each in page.results] == ["shop-a", "shop-b", "shop-c"]
    assert first.results[0].planned_at - second.results[0].planned_at == timedelta(hours=1)
    assert (bool(first.next), second.next, len(active.results)) == (True, None, 1)
    assert (
        "schedule" not in coverage.list_windows(driver.db, "news", 1, None).results[0].model_dump()
    )
