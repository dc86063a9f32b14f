"""Schedules' health records, the alerts that they raise, and the notices of those alerts."""

from datetime import timedelta

from scheduler.policy.alerts import AlertKind, Incident
from scheduler.store import retention
from scheduler.store.alerts import alerts, outbox
from scheduler.store.cluster import counters, nodes
from scheduler.store.cluster.counters import CounterName, HistogramName
from scheduler.store.jobs import attempts, jobs
from scheduler.store.results import data_checks
from scheduler.store.schedules import health_records, schedules
from tests.support.store_driver import race


def alert_history(driver, kind=None):
    """Each incident's title and recovery, oldest first."""
    found = reversed(driver.do(alerts.list_newest, limit=100))
    return [(each.title, each.recovery) for each in found if kind in (None, each.kind)]


def next_job(driver):
    driver.pass_time(hours=1)
    driver.cron()
    driver.check_in(joining=False)
    return driver.start()


def report_stale_schedules(driver):
    for name in driver.do(health_records.newly_stale):
        driver.do(health_records.report_stale, name)


def lost_node(subject):
    return Incident(AlertKind.NODE_LOST, subject, f"{subject} is lost", "", "/nodes")


def test_three_failures_in_a_row_are_one_incident_until_a_success(driver):
    driver.schedule()
    for fate in ("crash", "crash", "succeed", "crash", "crash"):
        getattr(next_job(driver), fate)()
    assert alert_history(driver) == []

    next_job(driver).crash()
    last = next_job(driver)
    last.crash()
    [alert] = driver.do(alerts.list_newest, limit=9)
    next_job(driver).succeed(5)

    assert ("SIGKILL" in alert.cause, alert.page) == (True, f"/jobs/{last.job_id}")
    assert alert_history(driver) == [("s has failed 4 times in a row", "s succeeds again")]
    record = driver.do(health_records.by_schedule, ["s"])["s"]
    assert (record.failures, record.success_ratio, record.last.items) == (0, 2 / 8, 5)


def test_alert_after_is_set_per_schedule_and_ignores_cancelled_jobs(driver):
    driver.schedule(alert_after=2)
    next_job(driver).crash()
    cancelled = next_job(driver)
    driver.do(attempts.cancel, cancelled.job_id, "me")
    cancelled.crash()
    assert alert_history(driver) == []

    next_job(driver).crash()
    driver.do(schedules.set_paused, "s", paused=True)

    assert alert_history(driver) == [("s has failed 2 times in a row", "s has been paused")]


def test_a_failed_check_alerts_at_once(driver):
    driver.schedule(checks={"min_items": 10})

    next_job(driver).succeed(2)
    driver.do(schedules.remove, "s")

    assert alert_history(driver) == [("s has failed a check", "s has been removed")]


def test_accepting_an_unusual_job_ends_its_incident(driver):
    driver.schedule()
    next_job(driver).succeed(500)
    unusual = next_job(driver)
    unusual.succeed(5)

    driver.do(lambda tx: data_checks.accept(tx, [unusual.job_id], baseline=unusual.job_id))

    assert alert_history(driver) == [("s has failed a check", "s succeeds again")]
    assert driver.do(health_records.by_schedule, ["s"])["s"].recent == (True, True)


def test_a_schedule_is_late_from_its_last_success_and_not_while_it_is_paused(driver):
    driver.schedule(fresh_within="90m", alert_gaps=False)
    next_job(driver).succeed()
    next_job(driver).crash()
    report_stale_schedules(driver)
    assert alert_history(driver) == []

    running = next_job(driver)
    report_stale_schedules(driver)
    report_stale_schedules(driver)
    running.succeed()
    driver.do(schedules.set_paused, "s", paused=True)
    driver.pass_time(days=1)
    report_stale_schedules(driver)
    driver.do(schedules.set_paused, "s", paused=False)
    report_stale_schedules(driver)

    assert alert_history(driver) == [("s has had no success within 90m", "s is no longer late")]


def test_losing_every_other_window_is_one_incident(driver):
    def minute():
        driver.pass_time(minutes=1)
        driver.cron()

    driver.schedule(cron="* * * * *")
    for _ in range(3):
        minute()
        running = driver.start()
        minute()
        running.succeed()
    assert alert_history(driver) == [("s has skipped 3 windows", "")]

    for _ in range(2):
        minute()
        driver.start().succeed()
    driver.pass_time(minutes=10)
    driver.cron()

    assert alert_history(driver) == [
        ("s has skipped 3 windows", "s meets its windows again"),
        ("s has missed 9 windows", ""),
    ]
    assert driver.do(health_records.by_schedule, ["s"])["s"].gaps == {"skipped": 3, "missed": 9}


def test_a_node_that_restarts_without_a_clean_shutdown_raises_an_alert(driver):
    driver.check_in()
    driver.check_in(key="r" * 16)
    driver.pass_time(minutes=1)
    driver.do(lambda tx: nodes.remove(tx, nodes.lock_named(tx, "n")))

    assert alert_history(driver) == [("Node n was lost", "Node n has been taken off the list")]


def test_notices_are_batched_and_stay_in_order_until_they_are_delivered(driver):
    def take(channel, seconds):
        driver.do(outbox.enqueue, ["up", "down"])
        driver.pass_time(seconds=seconds)
        return driver.do(outbox.claim, channel)

    def words(taken):
        return [(alert.subject, notice.is_recovery) for notice, alert in taken]

    driver.do(alerts.report, lost_node("a"))
    too_soon = take("up", 1)
    driver.do(alerts.report, lost_node("a"))
    driver.do(alerts.report, lost_node("b"))
    first, refused = take("up", 1), take("down", 0)
    leased = take("up", 5)
    driver.do(outbox.record_delivery, [notice for notice, _ in first], "")
    driver.do(outbox.record_delivery, [notice for notice, _ in refused], "HTTP 500")
    driver.do(alerts.close, [AlertKind.NODE_LOST], "a")

    assert (too_soon, words(first), leased) == ([], [("a", False), ("b", False)], [])
    assert driver.do(outbox.count_undelivered) == 2
    assert words(take("down", 1)) == []
    assert words(take("down", 1)) == [("a", False), ("b", False), ("a", True)]
    assert words(take("up", 0)) == [("a", True)]
    assert words(take("down", 60)) == [("a", False), ("b", False), ("a", True)]  # its sender died


def test_an_old_alert_is_deleted_only_once_it_is_closed_and_delivered(driver):
    for subject in "ab":
        driver.do(alerts.report, lost_node(subject))
    driver.do(alerts.close, [AlertKind.NODE_LOST], "a")
    driver.do(outbox.enqueue, ["gone"])
    driver.pass_time(days=4)

    kept = driver.do(retention.expire_alerts, driver.now - timedelta(days=1))
    driver.do(retention.close_idle_alerts)
    driver.do(retention.expire_alerts, driver.now - timedelta(days=1))

    assert (kept, alert_history(driver)) == (0, [("b is lost", "")])


def test_counters_add_up_across_writers_and_ignore_a_failed_transaction(driver):
    def fail(tx):
        counters.increment(tx, CounterName.ITEMS, by=100)
        jobs.get(tx, "none")

    def add(tx):
        counters.increment(tx, CounterName.ITEMS, by=2)
        counters.observe(tx, HistogramName.DEQUEUE, 0.3)

    race(*[lambda: driver.do(add)] * 6, lambda: driver.do(fail))

    found = driver.do(counters.read)
    assert (found[CounterName.ITEMS], found[HistogramName.DEQUEUE]["0.5"]) == ({"": 12}, 6)
    assert driver.do(lambda tx: tx.size()) > 10_000
