"""Which jobs raise the alerts of watches."""

from datetime import timedelta

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from crawlplatform.protocol import Role
from scheduler.services import jobs, replays, tasks
from scheduler.store.alerts import alerts
from scheduler.store.auth import secrets
from scheduler.store.results import comparison_steps
from scheduler.vault import Vault
from tests.support.compaction import compact, expire_items
from tests.support.comparing import compare_all, stored_changes, watch_alerts
from tests.support.task_worker import do_tasks, start_workers
from tests.support.windows import LOSS, finish, history_of, products, window

pytestmark = pytest.mark.usefixtures("driven_clock")

DROP = {"field": "price", "drops": "10%"}


def priced(**prices):
    return [{"sku": sku, "price": price} for sku, price in prices.items()]


def causes(driver):
    compare_all(driver)
    return [alert.cause for alert in watch_alerts(driver)]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (DROP, ["100 → 80 (-20%)", "80 → 60 (-25%)", "100 → 85 (-15%)"]),
        ({"field": "price", "below": 90}, ["100 → 80 (-20%)", "100 → 85 (-15%)"]),
    ],
)
def test_a_change_is_reported_when_it_happens_and_not_on_every_run(driver, rule, expected):
    driver.schedule(key="sku", watch=[rule])
    for price in (100, 80, 80, 60, 60, 100, 85):
        window(driver, priced(a=price))

    assert causes(driver) == [f"a: price {each}." for each in expected]
    assert sum(driver.do(alerts.count_open).values()) == 0


def test_a_job_that_takes_many_steps_raises_one_alert(driver, monkeypatch):
    monkeypatch.setattr(comparison_steps, "ROWS_PER_BATCH", 7)
    driver.schedule(key="sku", watch=[DROP])
    window(driver, products(30, "10"))
    job = window(driver, products(30, "9"))

    [cause], [alert] = causes(driver), watch_alerts(driver)

    assert alert.title == "s: price fell by 10% or more for 30 items"
    assert cause.endswith("; and 25 more.")
    assert (alert.count, len(alert.items), alert.page) == (30, 5, f"/jobs/{job.id}?tab=changes")


def test_where_and_the_name_come_from_the_whole_item_even_if_it_is_gone(driver):
    only = {"where": {"brand": "Elm"}}
    driver.schedule(
        key=["sku", "n"], volatile=["name"], watch=[DROP | only, {"item": "gone"} | only]
    )
    brands = {"a": "Elm", "b": "Oak", "c": "Elm", "d": "Oak"}
    items = [
        {"sku": k, "n": 1, "brand": v, "name": k.upper(), "price": 4} for k, v in brands.items()
    ]
    window(driver, items)
    window(driver, [item | {"price": 3} for item in items[:2]])

    assert causes(driver) == ["A (a, 1): price 4 → 3 (-25%); C (c, 1): gone."]


def test_a_first_run_a_failed_job_and_an_item_that_a_crawl_missed_raise_none(driver):
    rules = [DROP, {"item": "new"}, {"item": "gone"}, {"field": "price", "below": 50}]
    driver.schedule(key="sku", watch=rules, checks={"min_items": 2})
    window(driver, priced(a=9, b=9, c=9))
    assert window(driver, priced(a=1)).state == "failed"
    window(driver, priced(a=9, b=9), **LOSS)
    window(driver, priced(a=9, b=9, c=9))
    assert causes(driver) == []

    window(driver, priced(a=9, b=9, d=70))

    assert causes(driver) == ["d: new; c: gone."]


@pytest.mark.parametrize("again", [jobs.retry, replays.replay_job])
def test_filling_an_old_window_raises_none_and_repeats_none(driver, again):
    driver.schedule(key="sku", archive=True, watch=[DROP])
    _, broken, _ = (window(driver, items) for items in (priced(a=100), [], priced(a=50)))
    before = causes(driver)

    driver.pass_time(minutes=1)
    again(driver.db, Role.ADMIN, broken.id)
    filled = finish(driver, priced(a=70))

    assert causes(driver) == before == ["a: price 100 → 50 (-50%)."]
    assert stored_changes(driver, filled)


def test_a_replay_of_the_newest_window_raises_none(driver):
    driver.schedule(key="sku", archive=True, watch=[DROP])
    window(driver, priced(a=100))
    replays.replay_job(driver.db, Role.ADMIN, window(driver, priced(a=100)).id)
    finish(driver, priced(a=1))

    assert causes(driver) == []


def test_a_retry_of_the_newest_window_reports_only_what_has_not_been_reported(driver):
    driver.schedule(key="sku", watch=[DROP, {"item": "new"}])
    window(driver, priced(a=100, b=100, c=100))
    partial = window(driver, priced(a=80, b=80, d=1), **LOSS)
    compare_all(driver)

    driver.pass_time(minutes=1)
    jobs.retry(driver.db, Role.ADMIN, partial.id)
    finish(driver, priced(a=80, b=40, c=80, d=1))

    assert causes(driver)[1:] == ["b: price 80 → 40 (-50%); c: price 100 → 80 (-20%)."]


def work(driver, price, failing="", worker=None):
    job = do_tasks(driver, failing, worker=worker, price=price)
    compare_all(driver)
    return driver.job(job.id)


def window_of_tasks(driver, price, failing=""):
    driver.pass_time(hours=1)
    driver.cron()
    return work(driver, price, failing)


@pytest.fixture
def without_c(driver):
    """A job that has halved the prices of a and b, and whose task c has failed."""
    driver.schedule(tasks=list("abc"), key="sku", watch=[DROP])
    window_of_tasks(driver, 10)
    return window_of_tasks(driver, 5, failing="c")


def test_recovered_tasks_add_their_rows_and_are_reported_by_themselves(driver, without_c):
    tasks.retry_failed(driver.db, Role.ADMIN, without_c.id)
    work(driver, 5)

    assert [alert.count for alert in watch_alerts(driver)] == [2, 1]
    assert [row[0] for row in stored_changes(driver, without_c)] == list("abc")


def test_a_task_recovered_for_an_old_window_is_reported_if_no_later_one_has_it(driver, without_c):
    window_of_tasks(driver, 10, failing="c")
    tasks.retry_failed(driver.db, Role.ADMIN, without_c.id)
    work(driver, 5)

    assert causes(driver)[1:] == ["c: price 10 → 5 (-50%)."]


def test_a_task_recovered_while_the_next_job_runs_is_reported_once(driver, without_c):
    driver.pass_time(hours=1)
    driver.cron()
    [next_job] = start_workers(driver)
    tasks.retry_failed(driver.db, Role.ADMIN, without_c.id)
    work(driver, 5)
    work(driver, 5, worker=next_job)

    assert [alert.count for alert in watch_alerts(driver)] == [2, 1]


def test_what_a_retry_finds_while_the_next_job_runs_is_reported_once(driver):
    driver.schedule(key="sku", watch=[DROP, {"item": "gone"}])
    window(driver, priced(a=100, b=1))
    failed = window(driver, [])
    driver.pass_time(hours=1)
    driver.cron()
    next_job = driver.start()
    driver.pass_time(minutes=1)
    jobs.retry(driver.db, Role.ADMIN, failed.id)
    finish(driver, priced(a=50))
    compare_all(driver)
    next_job.send(0, '{"sku":"a","price":50}')
    next_job.report(items=1)
    next_job.exit(code=0)
    compare_all(driver)

    assert [alert.count for alert in watch_alerts(driver)] == [2]


def test_a_key_that_a_site_lists_twice_raises_none_while_nothing_changes(driver):
    driver.schedule(key="sku", volatile=["seen"], watch=[DROP])
    for hour in range(3):
        sale, usual = {"sku": "a", "seen": 2 * hour}, {"sku": "a", "seen": 2 * hour + 1}
        job = window(driver, [sale | {"price": 50}, usual | {"price": 100}])
        compare_all(driver)
        history = history_of(driver, job, "a")
        assert history_of(driver, compact(driver, job), "a") == history

    assert causes(driver) == []


def test_a_schedule_that_is_always_partial_is_watched_after_its_first_items_expire(driver):
    driver.schedule(key="sku", watch=[DROP])
    for price in (100, 100, 100, 50):
        window(driver, priced(a=price), **LOSS)
        expire_items(driver, driver.now - timedelta(minutes=90))

    assert causes(driver) == ["a: price 100 → 50 (-50%)."]


@pytest.mark.parametrize(
    ("field", "price", "expires", "warning"),
    [
        ("prise", 5, False, "no item has that field (did you mean price?)"),
        ("price", "on request", False, "no item has a number in that field"),
        ("price", 5, True, "the previous job's items have expired"),
    ],
)
def test_a_watch_that_cannot_match_gives_the_job_a_warning(driver, field, price, expires, warning):
    driver.schedule(key="sku", watch=[DROP | {"field": field}])
    window(driver, priced(a=price))
    expire_items(driver, driver.now + timedelta(seconds=expires))

    [found] = window(driver, priced(a=price)).warnings

    assert warning in found


def test_accepting_an_unusual_job_reports_its_changes(driver):
    driver.schedule(key="sku", watch=[{"item": "gone"}])
    window(driver, products(100))
    unusual = window(driver, products(10))
    assert causes(driver) == []

    jobs.accept(driver.db, unusual.id)

    compare_all(driver)
    assert [alert.title for alert in watch_alerts(driver)] == ["s: 90 items are gone"]


def test_a_channels_secret_must_exist_and_cannot_be_removed_while_it_is_named(driver):
    watch = [DROP | {"channel": "PRICES"}]
    with pytest.raises(InvalidError, match=r"^watch: crawlplatform has no PRICES; add it with"):
        driver.schedule(key="sku", watch=watch)

    driver.do(secrets.put, Vault("k"), "crawlplatform", "PRICES", "http://hook.test/")
    driver.schedule(key="sku", watch=watch)

    with pytest.raises(ConflictError, match="the schedule s names PRICES"):
        driver.do(secrets.remove, "crawlplatform", "PRICES")


def test_while_the_first_release_runs_a_watch_is_refused_and_an_alert_waits(driver):
    driver.schedule(key="sku", watch=[DROP])
    window(driver, priced(a=100))
    window(driver, priced(a=50))
    driver.start_replica("old:1", "0.1.0")

    with pytest.raises(InvalidError, match=r"^watch: this needs version 0\.2\.0"):
        driver.schedule("other", key="sku", watch=[DROP])
    with pytest.raises(ConflictError, match=r"0\.1\.0"):
        compare_all(driver)
    assert watch_alerts(driver) == []
    driver.pass_time(minutes=1)

    assert causes(driver) == ["a: price 100 → 50 (-50%)."]
