"""Applying a file, which has its own way to write thousands of schedules at once."""

from datetime import UTC, datetime, timedelta
from itertools import product

import pytest
from sqlalchemy import func, select, update

from crawlplatform.errors import InvalidError, TooLargeError, UnavailableError
from scheduler.config import Config
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import TickState
from scheduler.services import apply, domains, schedules
from scheduler.services.apply import apply_file
from scheduler.services.crawl_files import CrawlFile
from scheduler.store.alerts import alerts
from scheduler.store.cluster import domains as domain_store
from scheduler.store.releases import releases
from scheduler.store.schedules import health_records, staging
from scheduler.store.tables import (
    Alert,
    FeedEntry,
    Schedule,
    ScheduleHealthRow,
    StagedSchedule,
    Tick,
)

CONFIG = Config()
RARE = {"spider": "shop", "cron": "0 0 29 2 *"}
VARIANTS = [
    None,
    RARE,
    RARE | {"priority": 1},
    RARE | {"cron": "0 1 29 2 *"},
    RARE | {"paused": True},
    RARE | {"paused": False, "fresh_within": "1h"},
    {"spider": "shop", "after": "first"},
    {"spider": "shop", "after": "first", "fresh_within": "2h", "paused": False},
    {"spider": "shop", "after": "second", "paused": False},
]


@pytest.fixture(autouse=True)
def _real_time(driver):
    driver.now = datetime.now(UTC)


def apply_schedules(db, specs, *, prune=False, dry_run=False, **more):
    file = CrawlFile(schedules=specs, **more)
    result = apply_file(db, CONFIG, file, dry_run=dry_run, prune=prune)
    return {change.name: change.action for change in result.changes}


def save(db, name, spec):
    schedules.save(db, CONFIG, name, ScheduleSpec(**spec))


def count(db, table):
    with db.read() as tx:
        return tx.scalar(select(func.count()).select_from(table))


def get(db, table, name):
    with db.read() as tx:
        return tx.get(table, name)


def state_of(db, name):
    """Return all that is stored about a schedule, without the times at which it was stored."""
    with db.read() as tx:
        row, health = tx.get(Schedule, name), tx.get(ScheduleHealthRow, name)
        since = health and health.record.watched_since
        own_alerts = select(Alert.is_open, Alert.recovery).where(Alert.subject == name)
        return (
            row and (row.spec, row.next_at, row.after, row.after_position),
            health and (bool(since), health.stale_at and health.stale_at - since, health.failures),
            tx.execute(select(Tick.state, Tick.message).where(Tick.schedule == name)).all(),
            [(is_open, text.removeprefix(name)) for is_open, text in tx.execute(own_alerts)],
        )


@pytest.fixture
def before_commit(monkeypatch):
    """Give it a function, to be called each time that an apply has staged its changes."""
    insert_rows = staging._insert_rows

    def before_commit(interfere):
        monkeypatch.setattr(
            staging, "_insert_rows", lambda *all_: (insert_rows(*all_), interfere())
        )

    return before_commit


@pytest.mark.parametrize("has_alert", [False, True])
@pytest.mark.long
def test_a_file_has_the_effect_of_saving_or_removing_each_schedule(db, driver, has_alert):
    pairs = list(product(VARIANTS, repeat=2))
    leaders = {"first": RARE, "second": RARE}
    old = {f"{way}{n}": pair[0] for n, pair in enumerate(pairs) for way in "ab" if pair[0]}
    apply_schedules(db, leaders | old)
    with driver.write() as tx:
        for name, position in (("first", 3), ("second", 5)):
            tx.add(FeedEntry(schedule=name, position=position, job_number=1, items=1, at=tx.now))
        tx.execute(update(Schedule).where(Schedule.after == "second").values(after_position=5))
        for name in (name for name, spec in old.items() if not spec.get("paused")):
            pending = {"state": TickState.PENDING, "late": False, "message": ""}
            tx.add(Tick(schedule=name, planned_at=tx.now - timedelta(days=1), **pending))
            if has_alert:
                alerts.report(tx, Incident(AlertKind.FAILING, name, "", "", ""))
        tx.execute(update(Schedule).where(Schedule.after == "first").values(after_position=3))

    for number, (before, after) in enumerate(pairs):
        if after:
            save(db, f"a{number}", after)
        elif before:
            schedules.remove(db, f"a{number}")
    new = {f"{way}{n}": pair[1] for n, pair in enumerate(pairs) for way in "ab" if pair[1]}
    actions = apply_schedules(db, leaders | new, prune=True)

    assert {action for name, action in actions.items() if name[0] == "a"} == {"same"}
    for number, pair in enumerate(pairs):
        assert state_of(db, f"b{number}") == state_of(db, f"a{number}"), pair
    assert count(db, StagedSchedule) == 0


@pytest.mark.long
def test_thousands_of_schedules_and_rules_take_only_short_transactions(db):
    """The write guard would fail this test otherwise."""
    names = [f"s{number}" for number in range(1200)]
    rules = {f"{name}.com": {"rate": "1/s"} for name in names}

    added = apply_schedules(db, dict.fromkeys(names, RARE), domains=rules)
    paused = apply_schedules(db, dict.fromkeys(names, RARE | {"paused": True}))
    removed = apply_schedules(db, {}, domains={}, prune=True)

    assert list(added.values()) == ["add"] * 2400
    assert {paused[name] for name in names} == {"change"}
    assert list(removed.values()) == ["remove"] * 2400
    assert (count(db, Schedule), domains.read_rules(db).domains) == (0, {})


def test_a_file_that_changes_nothing_and_a_dry_run_write_nothing(db, monkeypatch):
    apply_schedules(db, {"s": RARE}, domains={"a.com": {"rate": "1/s"}})
    monkeypatch.setattr(db, "write", None)

    same = apply_schedules(db, {"s": RARE}, domains={"a.com": {"rate": "1/s"}})

    assert same == {"a.com": "same", "s": "same"}
    assert apply_schedules(db, {"t": RARE}, dry_run=True)["t"] == "add"


def test_a_failure_at_the_very_end_leaves_nothing_applied(db, monkeypatch):
    def fail(*_):
        raise UnavailableError("the database is unavailable")

    save(db, "old", RARE)
    before = state_of(db, "old")
    monkeypatch.setattr(domain_store, "save_all", fail)

    with pytest.raises(UnavailableError):
        apply_schedules(db, {"new": RARE}, prune=True)

    assert (state_of(db, "old"), count(db, Schedule), count(db, StagedSchedule)) == (before, 1, 0)


def test_what_a_dead_scheduler_staged_is_never_applied_and_is_deleted_later(
    db, driver, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(staging, "commit", lambda *_: 1 / 0)
        patch.setattr(staging, "_clean_up", lambda *_, **__: False)
        with pytest.raises(ZeroDivisionError):
            apply_schedules(db, {"s": RARE})

    assert not driver.do(staging.clean_up_abandoned)
    driver.pass_time(hours=2)
    assert driver.do(staging.clean_up_abandoned)
    assert [count(db, each) for each in (StagedSchedule, Schedule, ScheduleHealthRow)] == [0, 0, 0]


def test_a_pause_during_an_apply_is_kept(db, before_commit):
    save(db, "s", RARE)
    before_commit(lambda: schedules.set_paused(db, "s", paused=True))

    apply_schedules(db, {"s": RARE | {"priority": 7}})

    found = get(db, Schedule, "s")
    assert (found.spec.priority, found.spec.paused, found.next_at) == (7, True, None)


def test_a_domains_pause_during_an_apply_is_kept(db, before_commit):
    pauses = iter([lambda: domains.set_paused(db, "a.com", paused=True)])
    before_commit(lambda: next(pauses, lambda: None)())

    apply_schedules(db, {}, domains={"a.com": {"rate": "2/s"}})

    rule = domains.read_rules(db).domains["a.com"]
    assert (rule.rate, rule.paused) == ("2/s", True)


def test_an_apply_gives_up_if_its_schedules_keep_changing(db, before_commit):
    priorities = iter(range(100))
    before_commit(lambda: save(db, "s", RARE | {"priority": next(priorities)}))

    with pytest.raises(UnavailableError, match="nothing was applied"):
        apply_schedules(db, {"s": RARE | {"priority": -1}, "t": RARE})

    assert count(db, Schedule) == 1


def test_a_project_that_is_deleted_during_an_apply_refuses_it(db, driver, before_commit):
    before_commit(lambda: driver.do(releases.remove, "crawlplatform"))

    with pytest.raises(InvalidError, match="is not deployed"):
        apply_schedules(db, {"s": RARE})


@pytest.mark.parametrize("paused", [False, True])
def test_a_follower_that_is_added_during_an_apply_keeps_its_leader(db, before_commit, paused):
    save(db, "first", RARE)
    before_commit(lambda: save(db, "next", {"spider": "shop", "after": "first", "paused": paused}))

    with pytest.raises(InvalidError, match="next would follow first"):
        apply_schedules(db, {}, prune=True)

    assert count(db, Schedule) == 2


def test_what_a_job_records_during_an_apply_is_kept(db, driver, before_commit):
    save(db, "s", RARE)
    gaps = (get(db, Schedule, "s"), TickState.SKIPPED, 4, "")
    gaps[0].spec.alert_gaps = False
    before_commit(lambda: driver.do(health_records.record_gaps, *gaps))

    apply_schedules(db, {"s": RARE | {"paused": True}})

    record = get(db, ScheduleHealthRow, "s").record
    assert (record.gaps, record.watched_since) == ({"skipped": 4}, None)


def test_a_new_timing_starts_when_it_is_committed(db, driver, before_commit):
    long_ago = update(StagedSchedule).values(next_at=driver.now - timedelta(days=9))
    before_commit(lambda: driver.do(lambda tx: tx.execute(long_ago)))

    apply_schedules(db, {"s": RARE, "t": RARE | {"cron": "0 1 29 2 *"}})

    times = [get(db, Schedule, name).next_at for name in "st"]
    assert [(each.month, each.day, each.hour) for each in times] == [(2, 29, 0), (2, 29, 1)]


def test_a_tick_that_falls_due_during_an_apply_stays_due(db, before_commit):
    def fall_due():
        with db.write() as tx:
            tx.get(Schedule, "s").next_at = tx.now
            due.append(tx.now)

    save(db, "s", RARE)
    due = []
    before_commit(fall_due)

    apply_schedules(db, {"s": RARE | {"cron": "0 1 29 2 *"}})

    assert [get(db, Schedule, "s").next_at] == due


@pytest.mark.parametrize("way", ["apply", "save"])
def test_the_ticks_of_a_long_outage_are_recorded_before_a_timing_changes(db, driver, way):
    driver.pass_time(hours=-1300)
    driver.schedule(cron=None, every="1h")

    apply_schedules(db, {"s": RARE}) if way == "apply" else save(db, "s", RARE)

    assert count(db, Tick) in (1300, 1301)
    assert get(db, Schedule, "s").next_at.month == 2


def test_too_many_changes_are_refused(db, monkeypatch):
    monkeypatch.setattr(apply, "MAX_CHANGES", 2)
    apply_schedules(db, dict.fromkeys("ab", RARE))
    apply_schedules(db, dict.fromkeys("abcd", RARE))

    with pytest.raises(TooLargeError, match="remove 4 schedules"):
        apply_schedules(db, {}, prune=True)
