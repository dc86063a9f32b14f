"""Current items, exports, changes and history across schedules."""

import json
from itertools import chain

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from crawlplatform.protocol import Role
from scheduler.policy.item_filters import ItemFilter
from scheduler.services import exports, item_changes, latest, tasks
from scheduler.services.reruns import WhichSpec
from scheduler.store import retention
from scheduler.store.results import changes
from scheduler.store.schedules import schedules
from tests.support.task_worker import do_tasks
from tests.support.windows import LOSS, products, run_now, window

pytestmark = pytest.mark.usefixtures("driven_clock")


def rows_of(file):
    return list(map(json.loads, b"".join(file.chunks).splitlines()))


def current(driver, glob="*", *where):
    wanted = ItemFilter.parse(where)
    return rows_of(exports.export_latest(driver.db, glob, "jsonl", bom=False, wanted=wanted))


def gap_of(driver, name="s"):
    [source] = latest.find_sources(driver.db, name)
    return source.gap, source.message


def test_each_schedule_gives_the_items_of_its_newest_good_job(driver):
    for name in ("shop-a", "shop-b", "other"):
        driver.schedule(name, key="sku")
        run_now(driver, name, products(3, "$20"))
    a = run_now(driver, "shop-a", products(2, "$9.50"))

    assert [row["_schedule"] for row in current(driver, "shop-*")] == ["shop-a"] * 2 + [
        "shop-b"
    ] * 3
    assert current(driver, "*", "price<10", "sku=1") == [
        {"_schedule": "shop-a", "_as_of": a.times["as_of"], "sku": 1, "price": "$9.50"}
    ]
    assert latest.summarize(driver.db, "*", ItemFilter.parse(["prize<1", "sku=1"])).warnings == [
        "No item has a value for prize."
    ]


@pytest.mark.parametrize("key", ["sku", ["sku", "size"]])
def test_what_a_partial_job_missed_comes_from_the_last_job_that_had_it(driver, monkeypatch, key):
    monkeypatch.setattr(changes, "KEYS_PER_READ", 1)
    driver.schedule(key=key, volatile=["price"], checks={"compare": False})

    def run(count, price, **facts):
        items = [each | {"size": "L"} for each in products(count, price)]
        return window(driver, items, **facts).times["as_of"]

    run(9, "0")
    whole, older, newer = run(5, "1"), run(3, "2", **LOSS), run(1, "3", **LOSS)

    assert sorted((row["sku"], row["price"], row["_as_of"]) for row in current(driver)) == [
        (0, "3", newer),
        *((sku, "2", older) for sku in (1, 2)),
        *((sku, "1", whole) for sku in (3, 4)),
    ]
    assert gap_of(driver)[0] == "partial"
    assert "are from earlier jobs" in gap_of(driver)[1]
    run(2, "4")
    assert (len(current(driver)), gap_of(driver)) == (2, (None, ""))


def test_without_a_key_a_partial_job_stands_alone_and_says_so(driver):
    driver.schedule()
    window(driver, products(5))
    window(driver, products(2, "2") * 2, **LOSS)

    assert [row["price"] for row in current(driver)] == ["2"] * 4
    assert gap_of(driver) == ("partial", "Its newest good job is partial, so items may be missing.")


def test_a_retry_of_failed_tasks_replaces_what_was_taken_from_an_earlier_job(driver):
    def work(price, failing=()):
        return do_tasks(driver, failing, price=price).id

    def prices():
        return sorted((row["sku"], row["price"]) for row in current(driver, "*", "sku~k0"))

    driver.schedule(key="sku", tasks=["k0a", "k0b", *(f"x{number}" for number in range(25))])
    for price, failing in ((1, ()), (2, ["k0b"])):
        driver.pass_time(hours=1)
        driver.cron()
        job_id = work(price, failing)
    assert prices() == [("k0a", 2), ("k0b", 1)]

    tasks.retry_failed(driver.db, Role.ADMIN, job_id, WhichSpec.ORIGINAL)
    work(3)

    assert (prices(), gap_of(driver)[0]) == ([("k0a", 2), ("k0b", 3)], None)


def test_absent_stale_and_expired_data_are_gaps(driver):
    driver.schedule(key="sku")
    assert (current(driver), gap_of(driver)[0]) == ([], "no_data")

    window(driver, products(2))
    window(driver, [])
    assert (len(current(driver)), gap_of(driver)[0]) == (2, "stale")
    assert exports.export_latest(driver.db, "*", "csv", bom=False).gaps == ["s"]
    with pytest.raises(ConflictError, match="s: Its last job failed"):
        exports.export_latest(driver.db, "*", "csv", bom=False, strict=True)

    run_now(driver, "s", products(2))
    assert gap_of(driver)[0] is None
    driver.do(schedules.remove, "s")
    assert "removed" in gap_of(driver)[1]

    driver.pass_time(days=1)
    while driver.do(retention.expire_items, driver.now):
        pass
    assert (current(driver, "s"), gap_of(driver)[0]) == ([], "expired")


def test_too_many_schedules_are_refused_rather_than_cut(driver, monkeypatch):
    monkeypatch.setattr(latest, "MAX_SCHEDULES", 1)
    driver.schedule("a")
    driver.schedule("b")

    with pytest.raises(InvalidError, match="2 match, and at most 1"):
        current(driver)


def test_an_export_of_a_glob_names_each_items_schedule(driver):
    for name in ("b", "a"):
        driver.schedule(name)
        jobs = [run_now(driver, name, products(2, price)) for price in ("5", "15", "7")]

    def export(glob):
        wanted = ItemFilter.parse(["price<10", "sku=0"])
        return exports.export_schedule(
            driver.db, glob, None, None, "jsonl", bom=False, wanted=wanted
        )

    found = [row["_schedule"] + row["price"] for row in rows_of(export("[ab]"))]
    assert found == ["a5", "a7", "b5", "b7"]
    assert [export(glob).name for glob in ("*", "a*,b")] == ["schedules.jsonl", "a-b.jsonl"]
    assert rows_of(export("a"))[0] == {
        "_job": jobs[0].id,
        "_as_of": jobs[0].times["as_of"],
        **products(1, "5")[0],
    }


def test_changes_and_history_of_a_glob_name_the_schedules_that_they_leave_out(driver):
    for name, key in (("a", "sku"), ("b", "sku"), ("unkeyed", None)):
        driver.schedule(name, key=key)
        for price in ("1", name):
            run_now(driver, name, products(1, price))
    driver.schedule("unused", key="sku")

    changed = item_changes.schedule_changes(driver.db, "*")
    history = item_changes.schedule_history(driver.db, "*", ["0"], None, None)

    assert [(row["schedule"], row["fields"]) for row in chain(*changed.batches)] == [
        (name, {"price": ["1", name]}) for name in "ab"
    ]
    found = [row["schedule"] + row["item"]["price"] for row in chain(*history.batches)]
    assert found == ["a1", "aa", "b1", "bb"]
    assert changed.gaps == history.gaps == ["unkeyed", "unused"]
    with pytest.raises(ConflictError, match=r"for unkeyed: job \w+ has no key"):
        item_changes.schedule_changes(driver.db, "un*")
