"""What the services say about schedules, alerts, the queue and releases matches what happened."""

from datetime import timedelta

import pytest

from crawlplatform.protocol import Heartbeat, Role
from crawlplatform.rules.domain_rules import Rule
from crawlplatform.rules.proxy_faults import POOL_EMPTIED
from scheduler.config import Config
from scheduler.policy.states import State
from scheduler.policy.windows import WindowOutcome
from scheduler.services import (
    alerts,
    coverage,
    domains,
    jobs,
    nodes,
    obstacles,
    releases,
    schedules,
    url_crawls,
)
from scheduler.services.auth import Caller
from scheduler.store.jobs import heartbeats
from scheduler.store.schedules import listings
from tests.support.windows import LOSS, changes_of, finish, products, window

pytestmark = pytest.mark.usefixtures("driven_clock")


def findings(driver):
    found = driver.do(obstacles.find)
    return [f"{each.finding} {each.mend}" for each in found]


def all_alerts(driver):
    return alerts.list_newest(driver.db, 9, None, is_open=None).results


def test_jobs_that_no_node_can_take_are_an_obstacle_and_a_short_wait_is_not(driver):
    driver.check_in(slots=1)
    driver.submit()
    driver.submit()
    driver.assign()
    assert findings(driver) == []

    driver.submit(labels=["gpu"])
    driver.pass_time(minutes=7)
    driver.check_in(slots=1, joining=False)
    late, unplaceable = findings(driver)
    assert late.startswith("The oldest of 1 queued job is 7m late. Waiting for a free slot")
    assert unplaceable.startswith(
        "No node can take 1 queued job. Waiting for a node with the labels gpu"
    )

    nodes.set_draining(driver.db, "n", draining=True)
    assert "n is draining" in findings(driver)[0]


def test_a_job_that_waits_for_an_emptied_pool_is_an_obstacle_and_a_slow_site_is_not(driver):
    driver.submit()
    running = driver.start()

    for cause, expected in (("it answered 429", 0), (POOL_EMPTIED, 1)):
        beat = Heartbeat(progress=1, waiting=f"Waiting for shop.test, because {cause}.")
        driver.do(heartbeats.record, running.id, running.token, beat)
        assert len(findings(driver)) == expected
    assert findings(driver)[0].startswith("The pool has no proxy for 1 running job. Waiting")


def test_paused_domains_are_an_obstacle(driver):
    domains.save_rule(driver.db, "open.test", Rule(rate="1/s", headers={"X": '"paused":true'}))
    domains.set_paused(driver.db, "shop.test", paused=True)
    assert findings(driver)[0].startswith("Domains are paused: shop.test.")

    domains.set_paused(driver.db, "*", paused=True)
    assert findings(driver)[0].startswith("Every domain is paused.")


def test_a_schedule_is_healthy_only_if_its_last_window_has_complete_data(driver):
    def health():
        unhealthy = driver.do(listings.list_by_name, unhealthy=True, limit=9)
        assert all(each.is_unhealthy for each in unhealthy)
        return schedules.get(driver.db, "s").health, bool(unhealthy)

    driver.schedule(alert_gaps=False)
    assert health() == ("new", False)
    window(driver, products(9), **LOSS)
    assert health() == ("partial", False)
    window(driver, products(9))
    assert health() == ("healthy", False)

    for _ in range(61):
        driver.pass_time(hours=1)
        driver.cron()
    assert health() == ("gaps", True)
    finish(driver, products(9))  # the job that made them skip
    assert (health(), driver.do(listings.latest_gap, "s")[0]) == (("gaps", True), 60)

    driver.pass_time(hours=1)
    driver.cron()
    jobs.cancel(driver.db, Caller(name="me", role=Role.ADMIN), driver.ticks()[-1].job_id)
    assert health() == ("gaps", True)
    window(driver, products(9))
    assert health() == ("healthy", False)


def test_a_gaps_alert_counts_every_window_since_it_opened(driver):
    driver.schedule()
    driver.pass_time(hours=540)
    for _ in range(2):
        driver.cron()
    assert all_alerts(driver)[0].title == "s has missed 539 windows"

    for _ in range(2):
        driver.pass_time(hours=1)
        driver.cron()
    assert all_alerts(driver)[0].title == "s has missed 539 windows and skipped 2 windows"


def test_pausing_a_failing_schedule_closes_its_alert_as_unresolved(driver):
    driver.schedule(alert_after=1)
    window(driver, [])
    window(driver, products(1))
    window(driver, [])

    schedules.set_paused(driver.db, "s", paused=True)

    assert [(each.recovery, each.is_unresolved) for each in all_alerts(driver)] == [
        ("s has been paused", True),
        ("s succeeds again", False),
    ]


def test_windows_are_filtered_by_outcome_and_each_pause_is_on_one_page(driver):
    driver.schedule()
    for items in ([], products(1), []):
        window(driver, items)
        driver.pass_time(minutes=1)
        schedules.set_paused(driver.db, "s", paused=True)
        driver.pass_time(hours=4, minutes=59)
        schedules.set_paused(driver.db, "s", paused=False)
    for _ in range(2):
        driver.pass_time(hours=1)
        driver.cron()
    everything = coverage.list_windows(driver.db, "s", 99, None)

    for outcome in WindowOutcome:
        found = coverage.list_windows(driver.db, "s", 99, None, outcome=outcome).results
        assert found == [each for each in everything.results if each.outcome == outcome]
    assert {each.outcome for each in everything.results} == {
        "failed",
        "complete",
        "active",
        "skipped",
    }
    assert [each.until - each.since for each in everything.pauses] == [timedelta(minutes=299)] * 3
    cursors = [None, *(each.planned_at for each in everything.results[:-1])]
    pages = [coverage.list_windows(driver.db, "s", 1, cursor).pauses for cursor in cursors]
    assert pages == [[], [], *([each] for each in everything.pauses)]


def test_what_an_incomplete_job_lacks_is_missing_and_not_gone(driver):
    driver.schedule(key="sku")
    window(driver, products(72))

    partial, failed = window(driver, products(48), **LOSS), window(driver, [])

    assert changes_of(driver, partial) == changes_of(driver, failed) == []
    assert [len(changes_of(driver, job, "missing")) for job in (partial, failed)] == [24, 72]


def test_jobs_are_found_by_a_part_of_a_name_and_by_date(driver):
    driver.schedule("Prices_de")
    old = schedules.run_now(driver.db, "Prices_de").id
    driver.pass_time(days=1)
    new = driver.submit()

    def found(state=None, **filters):
        return [job.id for job in jobs.list_newest(driver.db, 9, None, state, **filters).results]

    assert found(search="ices_D") == found(until=driver.now) == [old]
    assert found(search=new[3:11]) == found(since=driver.now) == [new]
    assert found(State.FAILED, search="ices") == found(search="%") == []


def test_a_rollback_names_the_jobs_that_it_leaves_alone_and_the_spiders_that_it_lacks(driver):
    driver.deploy("2", spiders=("shop", "fuel"))
    driver.schedule("stations", spider="fuel")
    driver.submit()
    driver.start()
    driver.submit()

    preview = releases.preview_rollback(driver.db, "crawlplatform", "1")
    kept, lacking = releases.roll_back(driver.db, "crawlplatform", None).warnings

    assert preview.warnings == [kept, lacking]
    assert "1 queued job and 1 running job will not use version 1" in kept
    assert "no spider fuel, so the schedule stations cannot run" in lacking
    assert findings(driver)[-1].startswith(lacking)
    assert releases.roll_back(driver.db, "crawlplatform", "2").warnings == []


def test_an_empty_rule_gives_a_subdomain_no_limit_of_its_own(driver):
    def counted_as():
        view = domains.get(driver.db, None, "www.example.com")
        return view.name, view.apart_from

    domains.save_rule(driver.db, "www.example.com", Rule(rate="2/s"))
    assert counted_as() == ("www.example.com", "example.com")
    domains.save_rule(driver.db, "www.example.com", Rule())
    assert counted_as() == ("example.com", None)


def test_a_single_url_says_what_it_waits_for(driver):
    driver.deploy("2", spiders=("page",))
    request = url_crawls.CrawlRequest(url="http://www.shop.test/")
    crawl = url_crawls.submit(driver.db, Config(), request)
    driver.pass_time(seconds=2)

    def waiting():
        return url_crawls.get(driver.db, crawl.id).waiting

    assert waiting().startswith("Waiting for a node: none is alive")
    driver.start()
    domains.set_paused(driver.db, "hop.test", paused=True)
    assert waiting() == "Waiting for its turn, among 1 queued URL."
    domains.set_paused(driver.db, "shop.test", paused=True)
    assert waiting() == "Waiting, because shop.test is paused."
    url_crawls.cancel(driver.db, crawl.id, keep=True)
    assert (url_crawls.get(driver.db, crawl.id).state, waiting()) == ("cancelled", None)


def test_a_running_job_says_when_its_attempt_has_gone_silent(driver):
    job_id = driver.submit()
    driver.start()
    assert jobs.get(driver.db, job_id).message == "On n."

    driver.pass_time(seconds=22)
    assert jobs.get(driver.db, job_id).message == "On n. Its attempt on n has been silent for 22s."
