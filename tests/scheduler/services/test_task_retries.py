"""Retrying the failed tasks of a job that has ended."""

import json
from datetime import timedelta

import pytest

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Outcome, Role
from scheduler.policy.states import State
from scheduler.services import exports, jobs, replays, tasks
from scheduler.services.auth import Caller
from scheduler.services.reruns import WhichSpec
from scheduler.store import retention
from scheduler.store.alerts import alerts
from scheduler.store.results import series
from scheduler.store.tables import Job
from tests.support.store_driver import race
from tests.support.task_worker import start_workers
from tests.support.windows import changes_of, export_of, history_of, loaded_from_feed

pytestmark = [pytest.mark.usefixtures("driven_clock"), pytest.mark.long]

KEYS = [f"k{number:02}" for number in range(27)]


def work(driver, failing=(), item=lambda key: {"sku": key, "price": 1}):
    """Do the queued job's tasks, and return the job."""
    [worker] = start_workers(driver)
    while keys := worker.claim():
        for key in keys:
            if key in failing:
                worker.do(key, outcome=Outcome.LOST, cause=f"HTTP 500 at http://x.test/{key}")
            else:
                worker.do(key, items=[json.dumps(item(key))])
        driver.pass_time(seconds=10)
    worker.finish()
    return driver.job(worker.running.job_id)


def task_window(driver, failing=()):
    driver.pass_time(hours=1)
    driver.cron()
    return work(driver, failing)


def retry(driver, job, spec=WhichSpec.ORIGINAL):
    return tasks.retry_failed(driver.db, Role.ADMIN, job.id, spec)


def replay(driver, job, failing, price):
    replays.replay_job(driver.db, Role.ADMIN, job.id)
    return work(driver, failing, lambda key: {"sku": key, "price": price})


def open_alerts(driver):
    return [each.title for each in driver.do(alerts.list_newest, limit=9, is_open=True)]


def skus(rows):
    return sorted(row["sku"] for row in rows)


def test_recovered_tasks_reach_every_reader_of_the_window_once(driver):
    driver.schedule(tasks=KEYS, key="sku", checks={"min_items": 20})
    driver.schedule("follower", cron=None, after="s", labels=["elsewhere"])
    first = task_window(driver, KEYS[:6])
    driver.cron()

    retry(driver, first)
    second = work(driver)
    driver.cron()

    assert (second.state, second.items, driver.job(first.id).items) == ("succeeded", 6, 21)
    assert skus(export_of(driver)) == KEYS
    assert {row["_as_of"] for row in export_of(driver)} == {first.times["as_of"]}
    assert list(map(skus, loaded_from_feed(driver))) == [KEYS]
    assert [(tick.data, tick.items) for tick in driver.ticks()] == [("complete", 27)]
    [entry] = history_of(driver, first, "k00")
    assert (entry["job"], entry["complete"], entry["item"]["sku"]) == (second.id, True, "k00")
    assert len(changes_of(driver, driver.job(first.id))) == 27
    assert len(driver.ticks("follower")) == 2
    whole = exports.export_job(driver.db, first.id, "jsonl", bom=False, recovered=True)
    assert skus(map(json.loads, b"".join(whole.chunks).splitlines())) == KEYS

    driver.schedule(tasks=KEYS[1:], key="sku")
    assert [change[:2] for change in changes_of(driver, task_window(driver))] == [("gone", "k00")]


def test_the_first_job_links_its_recovered_tasks_and_none_is_fetched_twice(driver):
    driver.schedule(tasks=KEYS)
    first = task_window(driver, KEYS[:3])

    clicks = race(*[lambda: retry(driver, first)] * 3)
    assert {each.id for each in clicks} == {retry(driver, first).id}
    second = work(driver, KEYS[1:3])
    assert (second.reason, open_alerts(driver)) == ("tasks_failed", ["2 tasks of s failed"])
    assert retry(driver, first).tasks["queued"] == 2
    third = work(driver)

    view = jobs.get(driver.db, first.id)
    assert (view.tasks_recovered, view.task_retries) == (3, [second.id, third.id])
    assert jobs.get(driver.db, third.id).tasks_of == first.id
    failed = tasks.list_for_job(driver.db, first.id, State.FAILED, 9, 0).results
    assert [task.recovered_by for task in failed] == [second.id, third.id, third.id]
    assert (skus(export_of(driver)), open_alerts(driver)) == (KEYS, [])
    assert list(map(skus, loaded_from_feed(driver))) == [KEYS]
    for job in (first, second):
        with pytest.raises(ConflictError, match=f"{third.id} has recovered the last"):
            retry(driver, job)


def test_a_failed_job_gives_its_window_data_once_enough_tasks_are_recovered(driver):
    driver.schedule(tasks=KEYS)
    first = task_window(driver, KEYS[:20])

    retry(driver, first)
    work(driver, KEYS[:19])
    assert (export_of(driver), loaded_from_feed(driver)) == ([], [])
    retry(driver, first)
    work(driver, KEYS[:1])

    assert driver.job(first.id).state == "failed"
    assert [(tick.data, tick.items) for tick in driver.ticks()] == [("partial", 26)]
    assert [skus(export_of(driver))] == list(map(skus, loaded_from_feed(driver))) == [KEYS[1:]]


def test_the_rest_of_a_cancelled_job_completes_its_window(driver):
    driver.schedule(tasks=KEYS)
    driver.pass_time(hours=1)
    driver.cron()
    [worker] = start_workers(driver)
    for key in worker.claim(5):
        worker.do(key, items=[json.dumps({"sku": key})])
    job = jobs.cancel(driver.db, Caller(name="me", role=Role.ADMIN), worker.running.job_id)
    worker.running.exit(signal="SIGTERM")

    retry(driver, job)
    work(driver)

    assert (skus(export_of(driver)), driver.ticks()[0].data) == (KEYS, "complete")


def test_items_that_lack_a_required_field_are_not_added_and_their_tasks_stay_to_do(driver):
    driver.schedule(tasks=KEYS, checks={"fields": {"price": 1}})
    first = task_window(driver, KEYS[:2])

    retry(driver, first)
    broken = work(driver, item=lambda key: {"sku": key})

    assert "are not added" in broken.message
    assert skus(export_of(driver)) == KEYS[2:]
    assert retry(driver, first).tasks["queued"] == 2


def test_a_first_job_with_no_items_is_kept_for_as_long_as_its_retrys_items(driver):
    driver.schedule(tasks=KEYS[:2])
    first = task_window(driver, KEYS)
    retry(driver, first)
    work(driver)
    later = driver.now + timedelta(days=1)

    driver.do(retention.expire_jobs, later)
    assert skus(export_of(driver)) == KEYS[:2]
    assert driver.do(series.latest_good, "s").id == first.id
    driver.do(retention.expire_items, later)
    assert driver.do(lambda tx: tx.find(Job)) is None


def test_failed_tasks_are_among_a_jobs_failures(driver):
    driver.submit(tasks=KEYS)
    job = work(driver, KEYS[:3])

    first = jobs.list_failed_urls(driver.db, job.id, 2, "")
    rest = jobs.list_failed_urls(driver.db, job.id, 2, first.next)

    assert [(each.task, each.url) for each in first.results + rest.results] == [
        (key, f"http://x.test/{key}") for key in KEYS[:3]
    ]
    assert rest.next is None


def test_a_task_that_got_a_404_is_counted_and_listed_apart(driver):
    job_id = driver.submit(tasks=["here", "gone"])
    [worker] = start_workers(driver)
    worker.claim()
    worker.do("gone", items=[], not_found=True)
    worker.do("here")
    worker.finish()

    view = jobs.get(driver.db, job_id)
    assert (view.complete, view.tasks["succeeded"], view.tasks_not_found) == (True, 2, 1)
    [task] = tasks.list_for_job(driver.db, job_id, None, 9, 0, not_found=True).results
    assert (task.key, task.not_found) == ("gone", True)


def test_tasks_that_are_recovered_later_make_up_no_change_in_the_next_window(driver):
    driver.schedule(tasks=KEYS, key="sku")
    _, broken, following = (task_window(driver, failing) for failing in ((), KEYS, ()))

    retry(driver, broken)
    later = work(driver, item=lambda key: {"sku": key, "price": 7})

    assert changes_of(driver, following) == []
    assert [tick.fetched_at for tick in driver.ticks()] == [None, later.started_at, None]
    with pytest.raises(ConflictError, match=f"see the changes of {broken.id}"):
        changes_of(driver, later)


def test_a_retry_adds_to_the_replay_that_has_become_the_windows_data(driver):
    driver.schedule(tasks=KEYS, archive=True)
    first = task_window(driver, KEYS[:6])
    fixed = replay(driver, first, KEYS[:4], 2)

    assert retry(driver, first).tasks["queued"] == 4
    second = work(driver, item=lambda key: {"sku": key, "price": 2})

    assert (skus(export_of(driver)), open_alerts(driver)) == (KEYS, [])
    assert {row["price"] for row in export_of(driver)} == {2}
    assert list(map(skus, loaded_from_feed(driver))) == [KEYS]
    failed = tasks.list_for_job(driver.db, first.id, State.FAILED, 9, 0).results
    assert [task.recovered_by for task in failed] == [second.id] * 4 + [fixed.id] * 2


def test_a_replay_replaces_a_recovered_window_only_if_it_has_the_recovered_tasks(driver):
    driver.schedule(tasks=KEYS, archive=True)
    first = task_window(driver, KEYS[:6])
    retry(driver, first)
    work(driver, KEYS[:1])

    assert replay(driver, first, KEYS[:6], 3).left_out
    assert not replay(driver, first, KEYS[:1], 2).left_out

    assert [row["price"] for row in export_of(driver)] == [2] * 26
    assert list(map(skus, loaded_from_feed(driver))) == [KEYS[1:]]


def test_a_retry_of_tasks_names_an_outdated_spec_and_can_take_the_present_one(driver):
    driver.schedule(tasks=KEYS, args={"county": "xx"})
    first = task_window(driver, KEYS[:2])
    driver.schedule(tasks=KEYS, args={"county": "king"})

    old = retry(driver, first)
    work(driver, KEYS)
    new = jobs.retry(driver.db, Role.ADMIN, old.id, WhichSpec.PRESENT)

    assert "args.county was xx, and is now king" in old.warnings[0]
    assert (new.spec.args, new.warnings, new.tasks_of) == ({"county": "king"}, [], first.id)


def test_a_retry_is_not_linked_while_an_older_scheduler_could_misread_the_feed(driver):
    driver.schedule(tasks=KEYS)
    first = task_window(driver, KEYS[:2])
    driver.start_replica("old", "0.1.0")

    unlinked = retry(driver, first)

    assert (unlinked.tasks_of, "0.1.0 is running" in unlinked.warnings[0]) == (None, True)


@pytest.mark.parametrize(("max_wrong", "items"), [(0, 26), (0.05, 27)])
def test_a_retrys_bad_values_are_judged_as_a_share_of_the_whole_window(driver, max_wrong, items):
    driver.schedule(tasks=KEYS, checks={"values": {"price": {"min": 1, "max_wrong": max_wrong}}})
    retry(driver, task_window(driver, KEYS[:1]))

    work(driver, item=lambda key: {"sku": key, "price": 0})

    assert len(export_of(driver)) == items
