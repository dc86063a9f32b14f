"""Schedules' records, the alerts that they raise, and the notices of those."""

from datetime import timedelta

from scheduler.policy.alerts import AlertKind, Incident
from scheduler.store import retention
from scheduler.store.alerts import alerts, outbox
from scheduler.store.cluster import counters, nodes
from scheduler.store.cluster.counters import CounterName, HistogramName
from scheduler.store.jobs import attempts, jobs
from scheduler.store.results import data_checks
from scheduler.store.schedules import health_records, schedules
from tests.support.world import race


def story(world, kind=None):
    """Each incident's title and recovery, oldest first."""
    found = reversed(world.do(alerts.list_newest, limit=100))
    return [(each.title, each.recovery) for each in found if kind in (None, each.kind)]


def next_job(world):
    world.pass_time(hours=1)
    world.cron()
    world.check_in(joining=False)
    return world.start()


def survey(world):
    for name in world.do(health_records.newly_stale):
        world.do(health_records.report_stale, name)


def finding(subject):
    return Incident(AlertKind.NODE_LOST, subject, f"{subject} is lost", "", "/nodes")


def test_three_failures_in_a_row_are_one_incident_until_a_success(world):
    world.schedule()
    for fate in ("crash", "crash", "succeed", "crash", "crash"):
        getattr(next_job(world), fate)()
    assert story(world) == []

    next_job(world).crash()
    last = next_job(world)
    last.crash()
    [alert] = world.do(alerts.list_newest, limit=9)
    next_job(world).succeed(5)

    assert ("SIGKILL" in alert.cause, alert.page) == (True, f"/jobs/{last.job_id}")
    assert story(world) == [("s has failed 4 times in a row", "s succeeds again")]
    record = world.do(health_records.by_schedule, ["s"])["s"]
    assert (record.failures, record.success_ratio, record.last.items) == (0, 2 / 8, 5)


def test_each_schedule_has_its_own_patience_and_a_cancelled_job_does_not_count(world):
    world.schedule(alert_after=2)
    next_job(world).crash()
    cancelled = next_job(world)
    world.do(attempts.cancel, cancelled.job_id, "me")
    cancelled.crash()
    assert story(world) == []

    next_job(world).crash()
    world.do(schedules.set_paused, "s", paused=True)

    assert story(world) == [("s has failed 2 times in a row", "s has been paused")]


def test_a_failed_check_alerts_at_once(world):
    world.schedule(checks={"min_items": 10})

    next_job(world).succeed(2)
    world.do(schedules.remove, "s")

    assert story(world) == [("s has failed a check", "s has been removed")]


def test_accepting_an_unusual_job_ends_its_incident(world):
    world.schedule()
    next_job(world).succeed(500)
    unusual = next_job(world)
    unusual.succeed(5)

    world.do(lambda tx: data_checks.accept(tx, jobs.get(tx, unusual.job_id)))

    assert story(world) == [("s has failed a check", "s succeeds again")]
    assert world.do(health_records.by_schedule, ["s"])["s"].recent == (True, True)


def test_a_schedule_is_late_from_its_last_success_and_not_while_it_is_paused(world):
    world.schedule(fresh_within="90m", alert_gaps=False)
    next_job(world).succeed()
    next_job(world).crash()
    survey(world)
    assert story(world) == []

    running = next_job(world)
    survey(world)
    survey(world)
    running.succeed()
    world.do(schedules.set_paused, "s", paused=True)
    world.pass_time(days=1)
    survey(world)
    world.do(schedules.set_paused, "s", paused=False)
    survey(world)

    assert story(world) == [("s has had no success within 90m", "s is no longer late")]


def test_losing_every_other_window_is_one_incident(world):
    def minute():
        world.pass_time(minutes=1)
        world.cron()

    world.schedule(cron="* * * * *")
    for _ in range(3):
        minute()
        running = world.start()
        minute()
        running.succeed()
    assert story(world) == [("s has skipped a window", "")]

    for _ in range(2):
        minute()
        world.start().succeed()
    world.pass_time(minutes=10)
    world.cron()

    assert story(world) == [
        ("s has skipped a window", "s meets its windows again"),
        ("s has missed 9 windows", ""),
    ]
    assert world.do(health_records.by_schedule, ["s"])["s"].gaps == {"skipped": 3, "missed": 9}


def test_a_node_that_restarts_without_having_said_goodbye_was_lost(world):
    world.check_in()
    world.check_in(key="r" * 16)
    world.pass_time(minutes=1)
    world.do(lambda tx: nodes.remove(tx, nodes.lock_named(tx, "n")))

    assert story(world) == [("Node n was lost", "Node n has been taken off the list")]


def test_notices_wait_for_each_other_and_stay_in_order_until_they_are_taken(world):
    def take(channel, seconds):
        world.do(outbox.enqueue, ["up", "down"])
        world.pass_time(seconds=seconds)
        return world.do(outbox.claim, channel)

    def words(taken):
        return [(alert.subject, notice.is_recovery) for notice, alert in taken]

    world.do(alerts.report, finding("a"))
    too_soon = take("up", 1)
    world.do(alerts.report, finding("a"))
    world.do(alerts.report, finding("b"))
    first, refused = take("up", 1), take("down", 0)
    leased = take("up", 5)
    world.do(outbox.record_delivery, [notice for notice, _ in first], "")
    world.do(outbox.record_delivery, [notice for notice, _ in refused], "HTTP 500")
    world.do(alerts.close, [AlertKind.NODE_LOST], "a")

    assert (too_soon, words(first), leased) == ([], [("a", False), ("b", False)], [])
    assert world.do(outbox.count_undelivered) == 2
    assert words(take("down", 1)) == []
    assert words(take("down", 1)) == [("a", False), ("b", False), ("a", True)]
    assert words(take("up", 0)) == [("a", True)]
    assert words(take("down", 60)) == [("a", False), ("b", False), ("a", True)]  # its sender died


def test_an_old_incident_is_deleted_only_once_it_is_over_and_told(world):
    for subject in "ab":
        world.do(alerts.report, finding(subject))
    world.do(alerts.close, [AlertKind.NODE_LOST], "a")
    world.do(outbox.enqueue, ["gone"])
    world.pass_time(days=4)

    kept = world.do(retention.expire_alerts, world.now - timedelta(days=1))
    world.do(retention.close_idle_alerts)
    world.do(retention.expire_alerts, world.now - timedelta(days=1))

    assert (kept, story(world)) == (0, [("b is lost", "")])


def test_tallies_add_up_across_writers_and_not_for_a_transaction_that_fails(world):
    def fail(tx):
        counters.increment(tx, CounterName.ITEMS, by=100)
        jobs.get(tx, "none")

    def add(tx):
        counters.increment(tx, CounterName.ITEMS, by=2)
        counters.observe(tx, HistogramName.DEQUEUE, 0.3)

    race(*[lambda: world.do(add)] * 6, lambda: world.do(fail))

    found = world.do(counters.read)
    assert (found[CounterName.ITEMS], found[HistogramName.DEQUEUE]["0.5"]) == ({"": 12}, 6)
    assert world.do(lambda tx: tx.size()) > 10_000
