"""A compacted job reads exactly as it did while it had a row for each item."""

import json
import random
from datetime import timedelta
from itertools import chain

import pytest
from sqlalchemy import text

from crawlplatform.errors import ConflictError, UnavailableError
from crawlplatform.protocol import MB, Outcome, Role, WorkUnit
from scheduler.policy.states import State
from scheduler.services import jobs, replays, tasks
from scheduler.store import retention
from scheduler.store.jobs import attempts
from scheduler.store.results import changes, feeds, items
from scheduler.store.results.changes import ItemChange
from scheduler.store.results.compacted import writing
from scheduler.store.tables import (
    Item,
    ItemChunk,
    ItemSeries,
    ItemSpan,
    ItemVersion,
    TaskRow,
    UnitOutcome,
)
from tests.support.compaction import compact, count, expire_items, steps_of
from tests.support.comparing import compare_all
from tests.support.task_worker import do_tasks
from tests.support.windows import LOSS, changes_of, export_of, finish, history_of, products, window

pytestmark = [pytest.mark.usefixtures("driven_clock"), pytest.mark.long]

UNCHECKED = {"compare": False}
TABLES = (Item, ItemChunk, ItemSeries, ItemSpan, ItemVersion)


@pytest.fixture
def small_batches(monkeypatch):
    for name, size in {"ITEMS_PER_CHUNK": 3, "FIRST_BATCH": 2, "ROWS_PER_BATCH": 7}.items():
        monkeypatch.setattr(writing, name, size)
    monkeypatch.setattr(writing, "SPANS_PER_READ", 5)
    monkeypatch.setattr(items, "KEYS_PER_SCAN", 9)
    monkeypatch.setattr(changes, "KEYS_PER_READ", 5)


def lines_of(driver, job, offset=0):
    first = driver.do(items.serial_at, job, offset)
    return list(chain(*items.iter_batches(driver.db, job, first)))


def feed_of(driver):
    rows, cursor = [], None
    while page := driver.do(feeds.read, "s", cursor, 5):
        rows += page.rows
        cursor = page.rows[-1][0]
    return rows


def everything(driver, found):
    """What each reader gives for these jobs."""
    found = [driver.job(job.id) for job in found]
    return {
        "items": [(lines_of(driver, job), lines_of(driver, job, 4)) for job in found],
        "by key": [driver.do(items.by_key, job, ['["1"]', '["2"]', '["x"]']) for job in found],
        "changes": [changes_of(driver, job, *ItemChange) for job in found],
        "history": [history_of(driver, found[-1], str(sku)) for sku in range(4)],
        "export": export_of(driver),
        "feed": feed_of(driver),
    }


def random_items(rng):
    found = [
        {"sku": sku, "price": rng.choice([1, 1, 1, 2]), "seen": {"at": rng.random(), "by": "é\0"}}
        for sku in range(12)
        if rng.random() < 0.85
    ]
    found += [{"note": "no key"}] * rng.randrange(3) + [found[1] | {"price": 3}, found[2]]
    rng.shuffle(found)
    return found


@pytest.mark.usefixtures("small_batches")
def test_jobs_read_the_same_in_whatever_order_they_are_compacted_and_interrupted(driver, backend):
    rng, found = random.Random(backend), []
    for volatile in (["seen.at"], ["seen.at"], ["seen.at"], [], ["seen"], ["seen"]):
        driver.schedule(key="sku", volatile=volatile, checks=UNCHECKED, archive=True)
        found.append(window(driver, random_items(rng), **rng.choice([{}, {}, LOSS])))
    replays.replay_job(driver.db, Role.ADMIN, found[1].id)
    found.insert(2, finish(driver, random_items(rng)))
    before = everything(driver, found)

    for number, job in enumerate(rng.sample(found, len(found))):
        compact(driver, rng.choice(found), steps=rng.randrange(10))
        assert compact(driver, job).is_compacted
        if number in (3, 6):
            assert everything(driver, found) == before

    assert count(driver, Item) == 0


def test_an_unchanged_item_is_stored_once_even_with_a_volatile_field(driver):
    driver.schedule(key="sku", volatile=["at"])
    for hour, price in enumerate("1121"):
        found = [each | {"at": hour} for each in products(9)]
        job = compact(driver, window(driver, [found[0] | {"price": price}, *found[1:]]))

    assert (count(driver, ItemVersion), count(driver, ItemSpan)) == (10, 11)
    assert [each["item"] for each in history_of(driver, job, "0")] == [
        {"sku": 0, "price": price, "at": hour} for hour, price in enumerate("1121")
    ]


def test_a_field_that_is_no_longer_volatile_is_compared_with_its_value(driver):
    driver.schedule(key="sku", volatile=["stock"])
    compact(driver, window(driver, [{"sku": 1, "stock": 5}]))
    driver.schedule(key="sku")

    job = window(driver, [{"sku": 1, "stock": None}])

    assert changes_of(driver, job) == [("changed", 1, {"stock": [5, None]})]


def test_history_has_only_the_jobs_with_the_same_key(driver):
    for key in ("sku", "price", "sku"):
        driver.schedule(key=key)
        job = compact(driver, window(driver, products(2)))

    assert [each["item"] for each in history_of(driver, job, "1")] == [products(2)[1]] * 2


def test_a_download_continues_when_its_job_is_compacted_under_it(driver):
    driver.schedule(key="sku")
    job = window(driver, products(300))
    download = items.iter_batches(driver.db, job)
    first = next(download)

    compact(driver, job)

    assert list(map(json.loads, chain(first, *download))) == products(300)


def test_a_leader_that_has_been_replaced_changes_nothing(driver):
    driver.schedule(key="sku", checks=UNCHECKED)
    first, second = window(driver, products(500)), window(driver, products(3, "2"))
    next(stalled := steps_of(driver, first))
    compact(driver, second)

    with pytest.raises(UnavailableError, match="taken over"):
        list(stalled)

    compact(driver, first)
    assert [each["item"] for each in history_of(driver, second, "499")] == [products(500)[-1], None]


def test_large_items_are_compacted_and_expired_in_short_transactions(driver):
    driver.schedule(key="sku")
    driver.pass_time(hours=1)
    driver.cron()
    running, lines = (
        driver.start(),
        [json.dumps({"sku": n, "text": "x" * 3 * MB}) for n in range(8)],
    )
    for number, line in enumerate(lines):
        running.send(number, line)
    running.report(items=len(lines))
    running.exit(code=0)

    job = compact(driver, driver.job(running.job_id))

    assert lines_of(driver, job) == lines
    assert len(driver.do(items.bounded_page, job, 0, 8)) < 8
    expire_items(driver, driver.now + timedelta(hours=1))
    assert count(driver, ItemVersion) == 0


def test_retention_keeps_exactly_the_versions_that_later_jobs_have(driver):
    driver.schedule(key="sku")
    found = [compact(driver, window(driver, products(5, price))) for price in "1213"]

    expire_items(driver, found[2].finished_at)

    assert [lines_of(driver, driver.job(job.id)) != [] for job in found] == [
        False,
        False,
        True,
        True,
    ]
    assert [each["item"]["price"] for each in history_of(driver, found[3], "0")] == ["1", "3"]
    assert (count(driver, ItemVersion), count(driver, ItemSpan)) == (10, 10)
    with pytest.raises(ConflictError, match="expired"):
        changes_of(driver, driver.job(found[2].id))
    with pytest.raises(ConflictError, match="while being read"):
        list(items.iter_batches(driver.db, found[0]))

    expire_items(driver, driver.now + timedelta(hours=1))
    assert [count(driver, table) for table in TABLES] == [0] * len(TABLES)
    assert lines_of(driver, compact(driver, window(driver, products(5)))) != []


def test_retention_waits_for_a_compaction_that_has_begun(driver):
    driver.schedule(key="sku")
    job = compact(driver, window(driver, products(500)), steps=1)
    later = driver.now + timedelta(hours=1)

    assert driver.do(retention.expire_items, later) == 0

    compact(driver, job)
    expire_items(driver, later)
    assert [count(driver, table) for table in TABLES] == [0] * len(TABLES)


def crawl_frontier(driver, units):
    driver.pass_time(hours=1)
    driver.cron()
    running = driver.start()
    for batch in units:
        with driver.write() as tx:
            attempts.store_units(tx, *attempts.lock_running(tx, running.id, running.token), batch)
    running.report()
    running.exit(code=0)
    return driver.job(running.job_id)


def unit(name, *found, outcome=Outcome.USABLE):
    lines = [json.dumps(each, separators=(",", ":")) for each in found]
    return WorkUnit(id=name, url=f"http://shop.test/{name}", outcome=outcome, items=lines)


def test_a_frontier_job_keeps_its_cursors_and_its_failed_requests(driver):
    driver.schedule(key="sku", resume=True)
    repeated = unit("b", {"sku": 2}, outcome=Outcome.ITEM_ERROR)
    lost = unit("c", outcome=Outcome.LOST)
    job = crawl_frontier(driver, [[unit("a", {"sku": 1}), repeated, lost], [unit("b", {"sku": 3})]])
    before = feed_of(driver), jobs.list_failed_urls(driver.db, job.id, 9, "")

    job = compact(driver, job)

    assert [serial for serial, _ in driver.do(items.page, job, 0, 9)] == [0, 2]
    assert (feed_of(driver), jobs.list_failed_urls(driver.db, job.id, 9, "")) == before
    assert count(driver, UnitOutcome) == 1


def tasks_of(driver, job, state):
    found, cursor = [], 0
    while cursor is not None:
        page = tasks.list_for_job(driver.db, job.id, state, 3, int(cursor))
        found, cursor = found + page.results, page.next
    return found


def test_a_job_keeps_its_tasks_and_its_retries_without_a_row_for_each_success(driver):
    driver.schedule(key="sku", tasks=[{"key": str(n), "data": n} for n in range(11)])
    driver.pass_time(hours=1)
    driver.cron()
    job = do_tasks(driver, failing=["2", "3"], failing_once=["7"])
    tasks.retry_failed(driver.db, Role.ADMIN, job.id)
    retry = do_tasks(driver)

    def read():
        listed = [tasks_of(driver, job, state) for state in (None, *State)]
        return listed, everything(driver, [job])

    before = read()
    assert [compact(driver, each).is_compacted for each in (job, retry)] == [True, False]

    assert read() == before
    assert count(driver, TaskRow) == 3 + 2


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_an_unchanged_item_costs_at_most_25_bytes_a_run(driver):
    def used():
        pages = "SELECT (page_count - freelist_count) * page_size"
        pragmas = "pragma_page_count(), pragma_freelist_count(), pragma_page_size()"
        return driver.do(lambda tx: tx.scalar(text(f"{pages} FROM {pragmas}")))

    def run(number):
        found = [
            {"sku": sku, "price": (sku + number) // 100, "text": "x" * 160, "at": rng.random()}
            for sku in rng.sample(range(2000), 2000)
        ]
        compact(driver, crawl_frontier(driver, [[unit(f"u{each['sku']}", each) for each in found]]))
        compare_all(driver)

    rng = random.Random(1)
    driver.schedule(key="sku", volatile=["at"], resume=True)
    run(0)
    before = used()

    for number in range(1, 7):
        run(number)

    assert (used() - before) / 6 / 2000 <= 25
