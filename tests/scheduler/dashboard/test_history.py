"""Pages about a long history, which is written to the database before the scheduler starts."""

import re
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from scheduler.store.cluster import nodes
from scheduler.store.database import Database
from scheduler.store.jobs import attempts
from scheduler.store.migrations import migrate
from scheduler.store.schedules import schedules
from tests.support.cluster import Cluster
from tests.support.store_driver import StoreDriver
from tests.support.task_worker import start_workers
from tests.support.waiting import until
from tests.support.windows import LOSS, finish, products, window

pytestmark = [pytest.mark.servers, pytest.mark.long]

PHONE = {"viewport": {"width": 390, "height": 800}}
LONG_TEXT = "Lorem ipsum. " * 40


def write_history(driver):
    """Return the jobs that the tests look at, by name."""
    made = SimpleNamespace()
    driver.schedule(key="sku", archive=True, checks={"compare": False})
    made.failed = window(driver, [])
    window(driver, products(1200, f"{LONG_TEXT}Ships in 2 days."))
    made.changed = window(driver, products(1180, f"{LONG_TEXT}Ships in 9 days."))
    made.sparse = window(driver, [*products(1180)[3:], *products(3, None)])
    window(driver, products(72))
    made.partial, made.empty = window(driver, products(48), **LOSS), window(driver, [])
    for _ in range(62):
        made.last = window(driver, products(1))
    driver.pass_time(minutes=1)
    driver.do(schedules.set_paused, "s", paused=True)

    made.cancelled = driver.submit(tasks=[f"k{number}" for number in range(760)])
    [worker] = start_workers(driver)
    worker.claim(33)
    worker.do("k0", items=[], not_found=True)
    worker.do()
    driver.do(attempts.cancel, made.cancelled, "someone")
    worker.running.exit(signal="SIGTERM")
    driver.submit()
    made.clean = finish(driver, products(1))
    driver.pass_time(hours=1)
    driver.do(lambda tx: nodes.remove(tx, nodes.lock_named(tx, "n")))
    return made


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    migrate(db := Database(f"sqlite:///{folder}/crawl.db"))
    start = datetime.now(UTC).replace(hour=0, minute=0, second=1) - timedelta(days=4)
    made = write_history(StoreDriver(db, start))
    db.close()
    return SimpleNamespace(folder=folder, start=start, **vars(made))


@pytest.fixture(scope="module")
def cluster(history):
    with Cluster(history.folder) as cluster:
        yield cluster


def follow(tab, name):
    with tab.expect_navigation():
        tab.get_by_role("link", name=name, exact=True).click()


def test_changes_come_in_pages_and_by_kind_and_show_what_differs(cluster, history, new_tab):
    tab = new_tab(cluster.urls[0], cluster.token, **PHONE)
    tab.goto(f"/jobs/{history.changed.id}?tab=changes")
    expect(tab.locator(".diff p").first).to_contain_text("Ships in 2 9 days.")
    expect(tab.locator("del").first).to_have_text("2")
    expect(tab.locator("ins").first).to_have_text("9")

    keys = tab.locator("#results tbody th").all_inner_texts()
    while tab.get_by_role("link", name="Next").count():
        follow(tab, "Next")
        keys += tab.locator("#results tbody th").all_inner_texts()
    assert sorted(map(int, keys)) == list(range(1200))
    expect(tab.get_by_role("navigation", name="Results")).to_be_in_viewport()
    expect(tab.locator("h1")).not_to_be_in_viewport()

    follow(tab, "gone")
    expect(tab.locator("#results tbody .badge")).to_have_text(["gone"] * 20)
    printed = cluster.crawlctl("changes", history.changed.id).stdout.splitlines()[1]
    assert printed.endswith("Ships in[- 2-]{+ 9+} days.")


def shows_all_changes(tab, job):
    """On a busy machine a page may run out of time, and it then has no summary."""
    tab.goto(f"/jobs/{job.id}?tab=changes")
    return not tab.get_by_role("link", name="Next").count()


def test_an_incomplete_job_never_says_that_nothing_has_changed(cluster, history, tab):
    for job, said in ((history.partial, "24 missing"), (history.empty, "72 missing")):
        until(partial(shows_all_changes, tab, job))

        expect(tab.locator("#compared")).to_contain_text(said)
        expect(tab.locator("#results")).not_to_contain_text("Nothing has changed")
        assert f"it missed {said[:2]} keys" in cluster.crawlctl("changes", job.id).stderr


def test_a_jobs_figures_are_not_rounded_into_claims(cluster, history, tab):
    tab.goto(f"/jobs/{history.sparse.id}?tab=items")
    expect(tab.locator("thead th", has_text="price")).to_contain_text("99.7% filled")

    tab.goto(f"/jobs/{history.cancelled}?tab=tasks")
    expect(tab.locator("#task-counts")).to_contain_text("33 of 760")
    expect(tab.locator("#task-counts")).to_contain_text("0 failed, 727 cancelled, 1 not found")
    follow(tab, "not found 1")
    expect(tab.locator("#results tbody tr")).to_have_text(
        [re.compile(r"not found\s+k0.*404", re.S)]
    )
    assert "k0 " in cluster.crawlctl("tasks", history.cancelled, "--not-found").stdout

    tab.goto(f"/jobs/{history.clean.id}?tab=urls")
    expect(tab.locator("#results .empty")).to_have_text("No URL has failed permanently.")


def test_old_failures_can_be_found_and_replayed_and_a_pause_is_marked(cluster, history, tab):
    tab.goto("/schedules/s")
    expect(tab.locator("#history .large > .strip .failed")).to_have_count(0)
    expect(tab.locator("#history .large > .strip .pause")).to_have_count(1)
    expect(tab.locator("#windows tbody tr").first).to_contain_text("No window has been planned")

    follow(tab, "failed")
    expect(tab.locator("#windows tbody .badge")).to_have_text(["failed"] * 2)
    follow(tab, "Replay failed windows…")
    expect(tab.locator("h1")).to_contain_text("2 windows of s")

    assert "still paused" in cluster.crawlctl("coverage", "s", "--since", "9d").stdout
    failed = cluster.crawlctl("coverage", "s", "--since", "9d", "--outcome", "failed").stdout
    assert len(failed.splitlines()) == 1 + 2


def test_jobs_are_paged_both_ways_and_searched_within_a_state(history, tab):
    tab.goto("/jobs")
    newest = tab.locator("tbody th").all_inner_texts()
    follow(tab, "Older")
    expect(tab.locator("tbody tr").last).to_contain_text(history.failed.id)
    expect(tab.locator("tbody time").last).to_contain_text(f"{history.failed.created_at:%H:%M:%S}")
    follow(tab, "Newer")
    assert tab.locator("tbody th").all_inner_texts() == newest

    follow(tab, "Failed")
    tab.get_by_role("searchbox").fill("ho")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    expect(tab.locator("tbody .badge")).to_have_text(["failed"] * 2)


def test_a_day_of_jobs_is_the_readers_own_day(cluster, history, new_tab):
    tab = new_tab(cluster.urls[0], cluster.token, timezone_id="Asia/Tokyo")
    tab.goto("/jobs")

    tab.get_by_label("Up to").fill(f"{history.start:%Y-%m-%d}")
    with tab.expect_navigation():
        tab.get_by_role("button", name="Search").click()

    expect(tab.locator("tbody tr")).to_have_count(14)  # from 01:00 UTC, and before 15:00
    expect(tab.locator("tbody time").first).to_contain_text("23:00:01")


def test_the_retry_of_a_complete_window_says_first_that_the_window_keeps_its_data(history, tab):
    tab.goto(f"/jobs/{history.last.id}")

    tab.get_by_role("button", name="Retry").click()

    expect(tab.locator("main")).to_contain_text("its items stay out of the schedule's data")
