"""A loop with no work sleeps, and neither a write nor a due time finds it asleep."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import Heartbeat, NodeStatus
from scheduler.config import Config
from scheduler.loops.alert_delivery import AlertDelivery
from scheduler.loops.clock_adjustment import ClockAdjustment
from scheduler.loops.compaction import CompactionLoop
from scheduler.loops.cron import CronLoop
from scheduler.loops.dispatch import DispatchLoop
from scheduler.loops.loop import MAX_SLEEP_SECONDS, UNTIL_WOKEN, Loop
from scheduler.loops.refills import RefillLoop
from scheduler.loops.rescue import RescueLoop
from scheduler.loops.task_selection import TaskSelection
from scheduler.loops.timer import LoopTimer, LoopTrigger
from scheduler.loops.webhook_delivery import WebhookDelivery
from scheduler.services import protocol
from scheduler.services.self_checks import LoopDeadlines
from scheduler.store.jobs import jobs
from scheduler.store.tables import Webhook
from scheduler.vault import Vault
from tests.support.store_driver import KEY

HOUR = 3600


def loop_of(run_once, every=0.25, **options):
    return Loop("test", run_once, LoopDeadlines(), every=every, offset=0, **options)


def after_a_run(run_once, **options):
    (loop := loop_of(run_once, **options))()
    return loop


def fail():
    raise UnavailableError("the database is down")


@pytest.mark.parametrize(
    ("run_once", "options", "sleeps"),
    [
        (lambda: UNTIL_WOKEN, {}, True),
        (fail, {"when": lambda: False}, True),
        (lambda: None, {}, False),
        (lambda: 0.1, {}, False),
        (fail, {}, False),
        (lambda: UNTIL_WOKEN, {"may_sleep": lambda: False}, False),
    ],
    ids=["no work", "does not lead", "work", "work soon", "outage", "has followers"],
)
def test_a_loop_sleeps_only_if_it_knows_that_it_has_no_work(run_once, options, sleeps):
    left = after_a_run(run_once, **options).seconds_asleep

    assert (left > 0) == sleeps
    assert left < MAX_SLEEP_SECONDS


def test_a_write_during_a_run_prevents_the_sleep_after_it():
    loop = loop_of(lambda: loop.wake() and UNTIL_WOKEN)

    loop()

    assert loop.seconds_asleep == 0


def test_a_sleeping_loops_next_run_is_planned_for_before_its_work_is_due():
    second = datetime.now(UTC)
    trigger = LoopTrigger(after_a_run(lambda: 5), second)

    assert trigger.get_next_fire_time(None, second) <= second + timedelta(seconds=5)


@contextmanager
def running(loop):
    (timer := LoopTimer([loop])).start()
    try:
        yield timer
    finally:
        timer.shutdown()


def test_an_urgent_loop_runs_when_it_is_woken_and_not_at_the_end_of_its_interval():
    ran = threading.Event()

    with running(loop_of(ran.set, every=HOUR, is_urgent=True)) as timer:
        timer.wake_loops()

        assert ran.wait(60)


def test_a_sleeping_loop_runs_again_once_it_is_woken(monkeypatch):
    monkeypatch.setattr("scheduler.loops.loop.MAX_SLEEP_SECONDS", HOUR)
    runs = threading.Semaphore(0)
    loop = loop_of(lambda: runs.release() or UNTIL_WOKEN, every=0.01)

    with running(loop) as timer:
        for _ in range(20):
            assert runs.acquire(timeout=60)
            timer.wake_loops()


@pytest.fixture
def changes(db):
    announced = []
    db.change_listeners.append(lambda: announced.append(True))
    return announced


def test_the_writes_that_keep_a_cluster_alive_wake_no_loop(driver, leader, changes):
    driver.submit()
    attempt = driver.start()
    status = NodeStatus(
        name="n", url="http://n", key=KEY, joining=False, slots=1, labels=[], attempts=[]
    )
    assert changes
    changes.clear()

    leader.run_once()
    protocol.check_in(driver.db, None, "n", status)
    protocol.heartbeat(driver.db, Config(), attempt.id, attempt.token, Heartbeat(progress=1))

    assert not changes


def test_a_leader_stops_sleeping_when_another_replica_joins(driver, leader, changes):
    assert leader.may_sleep()
    driver.start_replica("other:1", "0.2.0")
    changes.clear()

    leader.run_once()

    assert changes
    assert not leader.may_sleep()


def test_each_loop_sleeps_in_an_idle_cluster(driver, leader, tmp_path):
    config = Config()
    vault = Vault.open(config, tmp_path)
    driver.submit()
    driver.start().succeed()
    loops = [
        *(each(leader) for each in (ClockAdjustment, CompactionLoop, DispatchLoop)),
        *(each(leader) for each in (RefillLoop, TaskSelection)),
        CronLoop(leader, lambda: None),
        RescueLoop(leader, config),
        AlertDelivery(leader, config, vault),
        WebhookDelivery(leader, vault, ""),
    ]

    assert [type(each) for each in loops if each.run_once() != UNTIL_WOKEN] == []


def test_dispatch_sleeps_until_a_retry_is_due_and_polls_while_a_job_lacks_a_node(driver, leader):
    job_id, dispatch = driver.submit(), DispatchLoop(leader)
    assert dispatch.run_once() is None

    with driver.write() as tx:
        jobs.get(tx, job_id).not_before = driver.now + timedelta(hours=1)

    assert HOUR / 2 < dispatch.run_once() <= HOUR


def test_cron_sleeps_until_the_next_tick(driver, leader):
    driver.schedule(cron=None, every="3650d")

    assert 0 < CronLoop(leader, lambda: None).run_once() < UNTIL_WOKEN


def test_a_webhook_that_is_due_later_keeps_its_loop_awake(driver, leader, tmp_path):
    later = driver.now + timedelta(hours=1)
    row = Webhook(id="w", job_id="j", project="p", url="http://127.0.0.1:1", payload="{}")
    row.created_at, row.next_at = driver.now, later
    driver.do(lambda tx: tx.add(row))

    assert WebhookDelivery(leader, Vault.open(Config(), tmp_path), "").run_once() is None
