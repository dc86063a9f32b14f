"""The stored changes of jobs, and the counts in their webhooks."""

import json
import random
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from crawlplatform.protocol import Role
from scheduler.services import jobs, replays
from scheduler.store import retention
from scheduler.store.results import changes, comparison_steps, predecessors, series, webhooks
from scheduler.store.tables import Comparison, ItemChangeRow
from tests.support.comparing import compare_all, queued, stored_changes, take_step
from tests.support.windows import LOSS, changes_of, finish, products, window

pytestmark = [pytest.mark.usefixtures("driven_clock"), pytest.mark.long]

HOOK = "http://hook.test/"


def count_rows(driver, table):
    return driver.do(lambda tx: tx.scalar(select(func.count()).select_from(table)))


def test_each_changed_field_has_a_row_with_its_text_and_number_and_a_first_run_has_none(driver):
    driver.schedule(key="sku", volatile=["seen"])
    old = {"sku": "a", "price": "1.299,00 €", "stock": True, "tags": ["é"], "seen": 1}
    first = window(driver, [old, {"sku": 7}, {"sku": "same", "seen": 1}])
    new = {"sku": "a", "price": 999.5, "stock": False, "seen": 2}
    job = window(driver, [new, {"sku": "b"}, {"sku": "same", "seen": 2}])

    compare_all(driver)

    assert stored_changes(driver, first) == []
    assert stored_changes(driver, job) == [
        ("a", "changed", "price", "1.299,00 €", "999.5", 1299, 999.5),
        ("a", "changed", "stock", "true", "false", None, None),
        ("a", "changed", "tags", '["é"]', None, None, None),
        ("b", "new", None, None, None, None, None),
        ("7", "gone", None, None, None, None, None),
    ]


def test_odd_and_huge_values_are_stored_within_the_limits(driver):
    driver.schedule(key=["sku", "size"], checks={"compare": False})
    key = {"sku": "nul\0 half\ud800 😀", "size": 2}
    window(driver, [key] + [{"sku": n, "size": 0} for n in range(15)])
    wide = [{"sku": n, "size": 0} | dict.fromkeys(map(str, range(1100)), 1) for n in range(15)]
    job = window(driver, [key | {"\0": "😀" * 70_000, "big": 10**400}, *wide])

    compare_all(driver)

    *of_wide, text, number = stored_changes(driver, job)
    assert len(of_wide) == 15 * 1000
    assert text[:5] == (r"nul\u0000 half\ud800 😀, 2", "changed", r"\u0000", None, "😀" * 999 + "…")
    assert number[4:] == (str(10**400), None, None)


def test_a_step_that_is_stored_twice_or_after_its_job_was_queued_again_changes_nothing(driver):
    driver.schedule(key="sku", archive=True)
    first, job = window(driver, products(3, "1")), window(driver, products(3, "3"))
    outdated = comparison_steps.prepare(driver.db, job.number)
    replays.replay_job(driver.db, Role.ADMIN, first.id)
    finish(driver, products(3, "2"))

    driver.do(comparison_steps.store, outdated)
    assert stored_changes(driver, job) == []
    step = comparison_steps.prepare(driver.db, job.number)
    for _ in range(2):
        driver.do(comparison_steps.store, step)

    assert [row[3:5] for row in stored_changes(driver, job)] == [("2", "3")] * 3


@pytest.mark.parametrize("seed", range(4))
def test_the_rows_agree_with_the_api_after_any_replays_retries_and_interruptions(
    driver, monkeypatch, seed
):
    monkeypatch.setattr(changes, "KEYS_PER_READ", 3)
    monkeypatch.setattr(comparison_steps, "ROWS_PER_BATCH", 2)
    monkeypatch.setattr(comparison_steps, "STEP_SECONDS", seed % 2)
    rng = random.Random(seed)
    driver.schedule(key="sku", archive=True, checks={"compare": False})

    def crawl(run):
        skus = rng.sample(range(8), rng.choice([0, 5, 6, 7]))
        items = [{"sku": sku, "price": rng.choice("12")} for sku in skus]
        return run(driver, items, **rng.choice([{}, LOSS]))

    originals, others = [crawl(window)], []
    for _ in range(16):
        if again := rng.choice([None, None, jobs.retry, replays.replay_job]):
            driver.pass_time(minutes=1)
            again(driver.db, Role.ADMIN, rng.choice(originals).id)
            others.append(crawl(finish))
        else:
            originals.append(crawl(window))
        for _ in range(rng.choice([0, 2, 30])):
            if numbers := queued(driver):
                take_step(driver, rng.choice(numbers))
    compare_all(driver)

    good = {
        job.id for batch in series.iter_good(driver.db, "schedule:s", None, None) for job in batch
    }
    for job in originals + others:
        has_rows = job.id in good and driver.do(predecessors.for_comparison, job)
        assert [row[:2] + row[3:5] for row in stored_changes(driver, job)] == [
            (str(key), kind, *(fields["price"] if kind == "changed" else [None, None]))
            for kind, key, fields in (changes_of(driver, job) if has_rows else [])
        ]
    assert count_rows(driver, ItemChangeRow)


def test_a_replay_queues_no_job_beyond_the_next_complete_one(driver):
    driver.schedule(key="sku", archive=True)
    ran = [window(driver, products(3), **facts) for facts in ({}, {}, LOSS, {}, {})]
    compare_all(driver)

    replays.replay_job(driver.db, Role.ADMIN, ran[1].id)
    replay = finish(driver, products(3))

    assert sorted(queued(driver)) == [job.number for job in (*ran[1:4], replay)]


def test_rows_go_with_their_jobs_items_and_those_of_the_next_job_stay(driver):
    driver.schedule(key="sku", checks={"min_items": 0, "compare": False})
    window(driver, products(3, "1"))
    old, empty = window(driver, products(3, "2")), window(driver, [])
    kept = window(driver, products(3))
    compare_all(driver)

    def counts_after(expire):
        while driver.do(expire, driver.now):
            pass
        compare_all(driver)
        return [len(stored_changes(driver, job)) for job in (old, empty, kept)]

    assert counts_after(retention.expire_items) == [0, 3, 3]
    assert counts_after(retention.expire_jobs) == [0, 0, 3]
    assert count_rows(driver, Comparison) == 1


def payload_of(driver, job):
    [webhook] = driver.do(webhooks.for_job, job)
    return json.loads(webhook.payload)


@pytest.mark.parametrize("scheduled", [True, False])
def test_a_webhook_waits_for_the_counts_of_changes(driver, scheduled):
    def run(items):
        if scheduled:
            driver.schedule(key="sku", on_finish=HOOK)
            return window(driver, items)
        driver.pass_time(seconds=1)
        driver.submit(key="sku", on_finish=HOOK)
        return finish(driver, items)

    first = run(products(4))
    assert driver.do(webhooks.urls_due, (), 9) == []
    compare_all(driver)
    assert driver.do(webhooks.urls_due, (), 9) == [HOOK]
    job = run([*products(2, "2"), {"sku": 2, "price": "1"}, {"sku": "x", "price": "1"}])
    compare_all(driver)

    assert payload_of(driver, first)["changes"] == {"new": 4, "changed": 0, "gone": 0}
    assert payload_of(driver, job)["changes"] == {"new": 1, "changed": 2, "gone": 1}
    assert bool(stored_changes(driver, job)) == scheduled


def test_a_webhook_goes_without_counts_that_are_late_and_keeps_that_body(driver):
    driver.schedule(key="sku", on_finish=HOOK)
    job = window(driver, products(1))
    driver.now += webhooks.WAIT_FOR_CHANGES + timedelta(seconds=1)

    assert driver.do(webhooks.claim, HOOK)
    compare_all(driver)

    assert payload_of(driver, job)["changes"] is None
    assert driver.do(webhooks.urls_due, (), 9) == []


@pytest.mark.parametrize(("key", "items"), [(None, products(1)), ("sku", [])])
def test_the_webhook_of_a_failed_job_or_one_without_a_key_does_not_wait(driver, key, items):
    driver.schedule(key=key, on_finish=HOOK)

    job = window(driver, items)

    assert (driver.do(webhooks.urls_due, (), 9), queued(driver)) == ([HOOK], [])
    assert payload_of(driver, job)["changes"] is None
