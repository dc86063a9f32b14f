"""What the leader does when the database's clock is stepped. Windows here are an hour long."""

import random
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest

from crawlplatform.errors import CrawlError
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.loops.clock_adjustment import ClockAdjustment
from scheduler.loops.cron import CronLoop
from scheduler.loops.leadership import Leadership
from scheduler.loops.rescue import RescueLoop
from scheduler.loops.retention import RetentionLoop
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.states import TickState
from scheduler.services import diagnosis
from scheduler.services.self_checks import SelfChecks
from scheduler.store import future_times
from scheduler.store.alerts import alerts, outbox
from scheduler.store.cluster import lease, nodes
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs
from scheduler.store.results import series, webhooks
from scheduler.store.schedules import health_records, rewinding, schedules, ticks
from scheduler.store.tasks import tasks
from tests.support.store_driver import START

pytestmark = pytest.mark.long


class SteppedLeader:
    """A leader on a database whose clock starts at ``START``, and moves only when it is stepped."""

    def __init__(self, driver):
        self.driver = driver
        self.restart()

    def restart(self):
        self.leader = Leadership(self.driver.db)
        self.leader.run_once()

    def step(self, **delta):
        self.driver.pass_time(**delta)
        self.leader.run_once()
        self.run_loops()

    def run_loops(self):
        ClockAdjustment(self.leader).run_once()
        CronLoop(self.leader, lambda: None).run_once()
        RescueLoop(self.leader, Config()).run_once()

    def run_hours(self, count):
        for _ in range(count):
            self.step(hours=1)
            self.driver.start().succeed()


@pytest.fixture
def clock(driver, monkeypatch):
    started = time.monotonic()

    def now(tx):
        elapsed = timedelta(seconds=time.monotonic() - started)
        return vars(tx).setdefault("stepped_now", driver.now + elapsed)

    monkeypatch.setattr(Transaction, "now", property(now))
    for name in ("DURATION", "MAX_RENEWAL_GAP"):  # nothing renews the lease here
        monkeypatch.setattr(lease, name, timedelta(minutes=10))
    monkeypatch.setattr("scheduler.policy.catch_up.leeway", lambda _: timedelta(minutes=10))
    return SteppedLeader(driver)


def hours(driver, state):
    """The ticks in a state, as hours from the start."""
    found = (tick for tick in driver.ticks() if tick.state == state)
    return [round((tick.planned_at - START) / timedelta(hours=1)) for tick in found]


def open_alerts(driver):
    return [alert.kind for alert in driver.do(alerts.list_newest, limit=9, is_open=True)]


def test_after_forward_and_back_no_future_window_is_missed_and_none_runs_twice(driver, clock):
    driver.schedule()
    clock.step(hours=3)
    driver.start().succeed()
    assert (hours(driver, "missed"), open_alerts(driver)) == ([1, 2], ["gaps"])
    assert "clock jumped past" in driver.ticks()[0].message

    clock.step(hours=-3)
    assert (hours(driver, "missed"), open_alerts(driver)) == ([], [])
    clock.run_hours(2)
    clock.step(hours=1)
    clock.run_hours(1)

    assert hours(driver, "run") == [1, 2, 3, 4]
    planned = Counter(job.planned_at for job in driver.do(jobs.list_newest, limit=9))
    assert list(planned.values()) == [1] * 4


def test_after_a_step_back_a_schedule_runs_the_windows_that_have_not_run(driver, clock):
    driver.schedule()
    clock.run_hours(1)

    clock.step(hours=-24)
    clock.run_hours(2)

    assert hours(driver, "run") == [-22, -21, 1]
    assert driver.do(series.latest_good, "s").id == driver.ticks()[1].job_id
    found = diagnosis.diagnose(driver.db, SelfChecks(driver.db, None), Config(), None)
    [check] = [each for each in found if each.name == "clock"]
    assert "s will not repeat 1 window that it has run, up to 2055-01-01 01:00" in check.finding


def test_after_back_and_forward_only_the_windows_that_were_owed_are_missed(driver, clock):
    driver.schedule(catch_up="none")
    clock.step(hours=1, minutes=30)
    clock.step(minutes=-30, hours=-24)
    clock.step(hours=26, minutes=30)

    assert hours(driver, "missed") == [1, 2, 3]
    assert len(driver.ticks()) == 3


def test_a_clock_that_is_corrected_before_the_next_window_invents_no_missed_ones(driver, clock):
    driver.schedule()

    clock.step(hours=-5)
    clock.step(hours=5, minutes=10)
    assert driver.ticks() == []
    clock.run_hours(1)

    assert hours(driver, "run") == [1]


def test_a_clock_that_stays_back_runs_every_window_up_to_the_one_first_planned(driver, clock):
    driver.schedule()

    clock.step(hours=-2)
    clock.run_hours(3)

    assert hours(driver, "run") == [-1, 0, 1]


def test_a_clock_that_is_reset_to_years_ago_and_corrected_leaves_history_as_it_was(driver, clock):
    def history():
        found = (tick for name in ("s", "paused") for tick in driver.ticks(name))
        return [(tick.schedule, tick.planned_at, tick.state, tick.message) for tick in found]

    for name in ("s", "paused"):
        driver.schedule(name, catch_up="none")
    driver.pass_time(hours=2, minutes=30)
    clock.restart()
    clock.run_loops()
    for name in ("s", "paused"):
        driver.do(schedules.set_paused, name, paused=True)
    clock.step(hours=5)
    driver.do(schedules.set_paused, "s", paused=False)
    before = history()

    clock.step(days=-3650)
    assert driver.do(schedules.get, "s").next_at < driver.now + timedelta(hours=1)
    clock.step(days=3650)

    assert (history(), len(before)) == (before, 4)


@pytest.mark.parametrize("seed", range(3))
def test_after_any_steps_each_window_since_the_start_has_one_tick(driver, clock, seed):
    driver.schedule(catch_up=["latest", "all", "none"][seed])
    chance = random.Random(seed)
    for _ in range(12):
        clock.step(minutes=30 * chance.choice([-9, -4, -1, 1, 2, 3, 8]))
        if driver.do(jobs.active_for, "s") and chance.random() < 0.5:
            driver.start().succeed()
        assert all(each.planned_at < driver.now for each in driver.ticks() if not each.job_id)

    clock.step(hours=48 - (driver.now - START) / timedelta(hours=1))

    recorded = {each for state in TickState for each in hours(driver, state)}
    assert recorded >= set(range(1, 49))
    planned = [job.planned_at for job in driver.do(jobs.list_newest, limit=99)]
    assert len(planned) == len(set(planned))


def test_a_pending_tick_does_not_start_once_the_clock_is_back_before_it(driver):
    driver.schedule(catch_up="all")
    driver.pass_time(hours=2, minutes=30)
    driver.cron()
    driver.start().succeed()

    driver.pass_time(hours=-2)
    driver.cron()

    assert hours(driver, "pending") == [2]


def test_a_step_back_during_a_restart_is_found_and_voids_the_old_lease(driver, clock):
    driver.schedule()
    driver.pass_time(hours=-24)

    clock.restart()
    clock.run_loops()

    assert clock.leader.leads()
    assert driver.do(schedules.get, "s").next_at == START - timedelta(hours=23, seconds=1)


def test_many_ticks_and_schedules_are_rewound_in_batches(driver, clock, monkeypatch):
    monkeypatch.setattr(rewinding, "SCHEDULES_PER_BATCH", 2)
    monkeypatch.setattr(rewinding, "TICKS_PER_BATCH", 3)
    names = ["a", "b", "c", "paused", "removed"]
    for name in names:
        driver.schedule(name, catch_up="none")
    clock.step(hours=7, minutes=30)
    driver.do(schedules.set_paused, "paused", paused=True)
    driver.do(schedules.remove, "removed")

    clock.step(hours=-6)

    assert [len(driver.ticks(name)) for name in names] == [1] * 5
    assert driver.do(ticks.schedules_with_work) == []
    assert {driver.do(schedules.get, name).next_at.hour for name in "abc"} == {2}


def test_the_gaps_of_a_jump_of_days_are_all_deleted_in_batches(driver, clock, monkeypatch):
    monkeypatch.setattr(rewinding, "TICKS_PER_BATCH", 30)
    for name in ("s", "paused"):
        driver.schedule(name, catch_up="none")
    clock.step(days=3, minutes=30)
    driver.do(schedules.set_paused, "paused", paused=True)

    clock.step(days=-3)

    assert (driver.ticks("s"), driver.ticks("paused")) == ([], [])


def test_staleness_follows_the_clock_back(driver, clock):
    driver.schedule(cron="@yearly", fresh_within="2h")
    clock.step(hours=3)
    driver.do(health_records.report_stale, "s")
    assert open_alerts(driver) == ["stale"]

    clock.step(hours=-24)
    assert open_alerts(driver) == []
    clock.step(hours=3)

    assert driver.do(health_records.newly_stale) == ["s"]


def test_nothing_that_was_waiting_waits_for_the_clock_to_catch_up(driver, clock, monkeypatch):
    monkeypatch.setattr(future_times, "BATCH", 1)
    driver.submit(on_finish="http://hook.test/")
    driver.start().succeed()
    retried = driver.submit(retries=1)
    driver.start().crash()
    queued = driver.submit()
    driver.do(alerts.report, Incident(AlertKind.LOW_DISK, "n", "title", "cause", "/"))
    driver.do(outbox.enqueue, ["channel"])
    driver.do(nodes.suspend, "n", "did not take a job")

    clock.step(hours=-1)

    driver.check_in()
    assert {each.attempt_id.partition(".")[0] for each in driver.assign()} == {retried, queued}
    assert driver.do(webhooks.urls_due, [], 9) == ["http://hook.test/"]
    assert driver.do(outbox.is_due, "channel")


def test_after_a_step_back_a_silent_attempt_is_lost_and_its_node_dead(driver, clock):
    job_id = driver.submit(retries=0)
    driver.start()
    clock.step(hours=-1)
    assert driver.job(job_id).state == "running"

    driver.pass_time(minutes=5)  # without a renewal, so that it is not taken for a step
    clock.run_loops()

    assert driver.job(job_id).reason == "lost"
    assert driver.do(nodes.list_alive) == []


def test_a_step_forward_does_not_count_towards_a_timeout(driver, clock):
    job_id = driver.submit(timeout="30m")
    attempt = driver.start()

    clock.step(hours=1)
    attempt.send(0, "{}")
    clock.run_loops()

    [running] = driver.attempts(job_id)
    assert (running.state, running.stop_requested_at) == ("running", None)


def test_no_data_expires_just_after_a_jump_of_days(clock):
    clock.step(hours=12)
    assert clock.leader.may_expire_data()

    clock.step(days=365)

    assert (clock.leader.leads(), clock.leader.may_expire_data()) == (True, False)


@pytest.mark.parametrize("is_noticed", [False, True])
def test_a_jump_in_the_middle_of_retention_deletes_no_archive(
    driver, clock, monkeypatch, tmp_path, is_noticed
):
    def jump(_):
        driver.pass_time(days=365)
        if is_noticed:
            clock.leader.run_once()
        return []

    job_id = driver.submit(archive=True)
    driver.start().succeed()
    archive = Archive.open(Config(CRAWL_ARCHIVE_URL=str(tmp_path)))
    (folder := tmp_path / driver.job(job_id).folder).mkdir(parents=True)
    monkeypatch.setattr(tasks, "ended_jobs_with_queued", jump)

    with suppress(CrawlError):
        RetentionLoop(clock.leader, Config(), archive).run_once()

    assert (folder.exists(), driver.job(job_id).has_archive) == (True, True)
