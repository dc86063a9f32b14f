"""In every loop, one bad row is made visible and the other rows are still processed."""

import json
from contextlib import contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import event, update
from sqlalchemy.exc import OperationalError

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import PREFIX
from crawlplatform.cluster.frontier import Frontier
from crawlplatform.errors import UnavailableError
from crawlplatform.rules.proxy import Proxy
from scheduler.archive import Archive
from scheduler.channels import Channel
from scheduler.config import Config
from scheduler.loops.alert_delivery import AlertDelivery
from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.cron import CronLoop
from scheduler.loops.dispatch import DispatchLoop
from scheduler.loops.frontier_cleanup import FrontierCleanup
from scheduler.loops.health_checks import HealthChecks
from scheduler.loops.proxy_checks import ProxyChecks
from scheduler.loops.rescue import RescueLoop
from scheduler.loops.retention import RetentionLoop
from scheduler.loops.webhook_delivery import WebhookDelivery
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.services.self_checks import SelfChecks
from scheduler.store.alerts import alerts, outbox
from scheduler.store.cluster import proxies
from scheduler.store.jobs import attempts, jobs
from scheduler.store.results import webhooks
from scheduler.store.schedules import schedules
from scheduler.store.tables import Alert, Job, LeaseRow, Node, Release, Schedule, Tick, Webhook
from scheduler.vault import Vault
from tests.support.ports import spare_port
from tests.support.sites import Reply
from tests.support.waiting import until

LATER_KEY = {"later": [{"field": "price", "drops": "10%"}]}


def change(driver, table, values, **row):
    driver.do(lambda tx: tx.execute(update(table).filter_by(**row).values(values)))


def open_alerts(driver):
    return {each.title: each.cause for each in driver.do(alerts.list_newest, limit=9, is_open=True)}


def two_ended_jobs(driver, **spec):
    return [driver.do(attempts.cancel, driver.submit(**spec), "me") for _ in range(2)]


@pytest.fixture
def cron(driver, leader):
    """Two schedules, "bad" and "good", are due. This runs the loop, and checks that "good" ran."""
    for name in ("bad", "good"):
        driver.schedule(name, cron=None, every="3650d")
    change(driver, Schedule, {"next_at": driver.now})

    def run():
        CronLoop(leader, lambda: None).run_once()
        assert driver.do(jobs.active_for, "good")
        assert driver.do(jobs.active_for, "bad") is None

    return run


def test_cron_misses_the_tick_of_a_schedule_that_it_cannot_honour(driver, cron):
    driver.edit(Schedule.spec, LATER_KEY, name="bad")

    cron()

    [tick] = driver.ticks("bad")
    assert tick.state == "missed"
    assert tick.message.startswith("The schedule cannot run (later: this scheduler has version")
    assert open_alerts(driver)["bad cannot run"] == tick.message


def test_cron_leaves_times_that_it_cannot_work_out_to_a_later_version(driver, cron):
    driver.edit(Schedule.spec, {"every": None, "cron": "@sunrise"}, name="bad")

    cron()

    assert "'@sunrise' must be" in open_alerts(driver)["bad cannot run"]
    assert driver.do(schedules.get, "bad").next_at == driver.now
    driver.do(schedules.set_paused, "bad", paused=True)
    driver.do(schedules.remove, "bad")


def test_cron_misses_a_tick_whose_job_it_fails_to_create(driver, cron, caplog):
    driver.edit(Schedule.spec, {"tasks": "a-list"}, name="bad")
    change(driver, Release, {"take_tasks": None})

    cron()

    [tick] = driver.ticks("bad")
    assert (tick.state, "TypeError in the scheduler" in tick.message) == ("missed", True)
    assert "Could not process bad" in caplog.text


def test_cron_alerts_on_a_schedule_whose_tick_cannot_be_stored(driver, cron):
    def spoil(mapper, connection, tick):
        if tick.schedule == "bad":
            tick.late = None

    event.listen(Tick, "before_insert", spoil)
    try:
        cron()
    finally:
        event.remove(Tick, "before_insert", spoil)

    assert "IntegrityError in the scheduler" in open_alerts(driver)["bad cannot run"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            lambda driver, **row: driver.edit(Job.spec, LATER_KEY, **row),
            "later: this scheduler has",
        ),
        (lambda driver, **row: driver.edit(Job.spec, {"proxy": "mobile"}, **row), "proxy: this"),
        (lambda driver, **row: change(driver, Job, {"release_id": None}, **row), "AssertionError"),
    ],
    ids=["unknown key", "unknown value", "bug"],
)
def test_dispatch_fails_a_job_that_it_cannot_start(driver, leader, site, spoil, cause):
    site.pages["/schedule.json"] = Reply("{}")
    driver.check_in()
    change(driver, Node, {"url": site.url})
    bad, good = driver.submit(priority=1), driver.submit()
    spoil(driver, id=bad)

    DispatchLoop(leader).run_once()

    assert (driver.job(bad).state, driver.job(bad).reason) == ("failed", "cannot_start")
    assert cause in driver.job(bad).message
    assert (len(driver.attempts(bad)), len(driver.attempts(good))) == (0, 1)


def test_dispatch_looks_past_a_job_that_it_can_neither_start_nor_fail(driver, leader, site, caplog):
    site.pages["/schedule.json"] = Reply("{}")
    driver.check_in(slots=1)
    change(driver, Node, {"url": site.url})
    bad, good = driver.submit(priority=1), driver.submit()
    change(driver, Job, {"release_id": None}, id=bad)
    loop = DispatchLoop(leader)

    with refusing("before_update", bad):
        loop.run_once()
        loop.run_once()

    assert len(driver.attempts(good)) == 1
    assert caplog.text.count(f"Could not process {bad}") == 1


def test_rescue_fails_a_job_whose_lost_attempt_it_cannot_judge(driver, leader):
    driver.pass_time(minutes=-10)
    driver.submit(retries=0)
    bad = driver.start().job_id
    driver.submit(retries=0)
    good = driver.start().job_id
    change(driver, LeaseRow, {"uninterrupted_since": driver.now})
    change(driver, Job, {"is_ending": True}, id=bad)  # without the reason that goes with it

    RescueLoop(leader, Config()).run_once()

    assert driver.job(good).message.startswith("Nothing was heard from the attempt")
    assert (driver.job(bad).state, driver.attempts(bad)[0].state) == ("failed", "failed")
    assert "could not be judged (AssertionError" in driver.job(bad).message


@contextmanager
def refusing(operation, job_id):
    """Make every such write of one job fail."""

    def refuse(mapper, connection, job):
        if job.id == job_id:
            raise RuntimeError("refused")

    event.listen(Job, operation, refuse)
    try:
        yield
    finally:
        event.remove(Job, operation, refuse)


def test_retention_deletes_the_jobs_after_one_that_it_cannot_delete(driver, leader, caplog):
    driver.pass_time(days=-100)
    bad, _ = two_ended_jobs(driver)

    with refusing("before_delete", bad.id):
        RetentionLoop(leader, Config(), None).run_once()

    assert [job.id for job in driver.do(jobs.list_newest, limit=9)] == [bad.id]
    assert f"Could not delete job {bad.id}" in caplog.text


def test_retention_goes_on_after_a_step_that_fails(driver, leader, caplog):
    driver.pass_time(days=-100)
    two_ended_jobs(driver)
    driver.do(alerts.report, Incident(AlertKind.WEBHOOK_FAILING, "a", "", "", "/"))

    def refuse(*_):
        raise RuntimeError("refused")

    event.listen(Alert, "before_update", refuse, once=True)
    RetentionLoop(leader, Config(), None).run_once()

    assert driver.do(jobs.list_newest, limit=9) == []
    assert "Could not process retention step" in caplog.text


def test_retention_gets_past_an_archive_that_it_cannot_delete(driver, leader, tmp_path):
    driver.pass_time(days=-40)
    bad, good = two_ended_jobs(driver, archive=True)
    archive = Archive.open(Config(CRAWL_ARCHIVE_URL=str(tmp_path)))
    (tmp_path / bad.folder).write_text("a file, where a folder should be")
    (tmp_path / good.folder).mkdir()
    loop = RetentionLoop(leader, Config(), archive)

    with pytest.raises(UnavailableError):
        loop.run_once()
    loop.run_once()

    assert (driver.job(bad.id).has_archive, (tmp_path / good.folder).exists()) == (True, False)


def test_a_webhook_that_cannot_be_built_shows_its_error_and_holds_up_no_other(
    driver, leader, receiver
):
    bad, good = two_ended_jobs(driver, on_finish=receiver.hook)
    change(
        driver, Webhook, {"payload": "{", "next_at": driver.now - timedelta(hours=1)}, job_id=bad.id
    )
    loop = WebhookDelivery(leader, Vault("key"), "")

    until(lambda: loop.run_once() or receiver.received)

    assert [each["job"] for each in receiver.received] == [good.id]
    assert driver.do(webhooks.for_job, bad)[0].error.startswith("JSONDecodeError in the scheduler")
    until(lambda: not loop._busy)


def test_an_alert_of_an_unknown_kind_is_delivered_with_the_others(
    driver, leader, receiver, monkeypatch
):
    monkeypatch.setattr(AlertDelivery, "seconds_between_messages", 0)
    monkeypatch.setattr(outbox, "GATHER_DELAY", timedelta())
    for subject in "ab":
        driver.do(alerts.report, Incident(AlertKind.LOW_DISK, subject, "Title", "", "/"))
    driver.overwrite(Alert.kind, "later", subject="a")
    loop = AlertDelivery(
        leader, Config().model_copy(update={"alert_urls": [Channel(receiver.hook)]}), Vault("k")
    )

    until(lambda: loop.run_once() or receiver.received)

    assert [each["kind"] for each in receiver.received[0]["alerts"]] == ["later", "low_disk"]
    until(lambda: not loop._busy)


@pytest.mark.servers
def test_a_health_check_that_fails_does_not_stop_the_others(driver, leader, connection, caplog):
    driver.pass_time(minutes=-10)
    driver.check_in()
    driver.overwrite(Node.usage, json.dumps({"gpus": 2}))
    change(driver, LeaseRow, {"uninterrupted_since": driver.now})
    driver.do(alerts.report, Incident(AlertKind.DOMAIN_BLOCKED, "a.com", "a.com blocks", "", "/"))
    connection.redis.set(f"{PREFIX}:domain:a.com:counts", "not a hash")

    HealthChecks(leader, SelfChecks(driver.db, None), Config(), RedisBackend(connection)).run_once()

    assert open_alerts(driver).keys() == {"Node n is lost", "a.com blocks"}
    assert "Could not process the check for domain_blocked" in caplog.text


@pytest.mark.servers
def test_cleanup_frees_the_frontiers_after_one_that_it_cannot_free(
    driver, leader, connection, caplog
):
    bad, good = two_ended_jobs(driver)
    change(driver, Job, {"has_redis_keys": True, "generation": 1})
    (frontier := Frontier(connection, good.id, 1)).create()
    connection.redis.set(f"{PREFIX}:job:{bad.id}:1:ready", "not a sorted set")

    FrontierCleanup(leader, connection).run_once()

    assert (frontier.exists(), driver.job(good.id).has_redis_keys) == (False, False)
    assert f"Could not process {bad.id}" in caplog.text


@pytest.mark.servers
def test_a_proxy_that_cannot_be_checked_is_shown_as_failing(driver, connection):
    # A label of over 63 characters cannot be encoded, so no lookup is ever made.
    pool = [Proxy(host="a" * 64, port=1), Proxy(host="127.0.0.1", port=spare_port())]
    proxies.add(driver.db, pool, replace=False)
    redis = RedisBackend(connection)

    ProxyChecks(driver.db, Config(), redis).run_once()

    bad, closed = redis.health.of_proxies([proxy.id for proxy in pool])
    assert ("UnicodeError" in bad.fault, bool(closed.fault)) == (True, True)


def test_a_connection_that_is_lost_in_a_transaction_is_not_blamed_on_a_row(leader):
    guard = RowGuard(leader)
    lost = OperationalError("SELECT 1", {}, OSError("closed"), connection_invalidated=True)

    with pytest.raises(UnavailableError), guard.isolating("a row"):
        raise lost

    assert guard.skipped() == set()
