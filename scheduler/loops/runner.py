"""Runs every loop with APScheduler, on every replica. Most do nothing unless the replica leads."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import CrawlError
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.loops.alert_delivery import AlertDelivery
from scheduler.loops.clock_adjustment import ClockAdjustment
from scheduler.loops.compaction import CompactionLoop
from scheduler.loops.comparisons import ComparisonLoop
from scheduler.loops.cron import CronLoop
from scheduler.loops.database_disk_alert import DatabaseDiskAlert
from scheduler.loops.dispatch import DispatchLoop
from scheduler.loops.frontier_cleanup import FrontierCleanup
from scheduler.loops.health_checks import HealthChecks
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import Loop
from scheduler.loops.proxy_checks import ProxyChecks
from scheduler.loops.refills import RefillLoop
from scheduler.loops.replica_heartbeat import ReplicaHeartbeat
from scheduler.loops.rescue import RescueLoop
from scheduler.loops.retention import RetentionLoop
from scheduler.loops.task_selection import TaskSelection
from scheduler.loops.timer import LoopTimer
from scheduler.loops.webhook_delivery import WebhookDelivery
from scheduler.services.self_checks import SelfChecks
from scheduler.store import stalled_sessions
from scheduler.store.cluster import lease, replicas
from scheduler.store.workloads import Workload
from scheduler.vault import Vault

# A loop that waits for other servers, or works off a backlog, may take this long over a run.
SLOW_LOOP_SECONDS = 15 * 60


@contextmanager
def running_loops(
    leader: Leadership,
    checks: SelfChecks,
    config: Config,
    archive: Archive | None,
    vault: Vault,
    folder: Path,
) -> Iterator[None]:
    replica = ReplicaHeartbeat(leader, checks, config, vault, folder)
    renew = Loop("lease", leader.run_once, checks.loops, lease.RENEW_EVERY.total_seconds(), 0.7)
    every = replicas.REPORT_EVERY.total_seconds()
    check_in = Loop("replica heartbeat", replica.run_once, checks.loops, every, 0.65)
    renew()
    check_in()
    loops = [
        renew,
        check_in,
        *_self_check_loops(leader, checks, config),
        *_core_loops(leader, checks, config, vault, renew),
        *_slow_loops(leader, checks, config, archive),
    ]
    timer = LoopTimer(loops)
    leader.db.change_listeners.append(timer.wake_loops)
    timer.start()
    try:
        yield
    finally:
        timer.shutdown()
        with suppress(CrawlError):
            leader.resign()
            replica.leave()


def _self_check_loops(leader: Leadership, checks: SelfChecks, config: Config) -> Iterator[Loop]:
    """The loops that run whether or not this replica leads."""
    loop = partial(Loop, deadlines=checks.loops)
    alert = DatabaseDiskAlert(leader, config, checks)
    yield loop("database disk", checks.database_disk.check, every=1, offset=0.55)
    yield loop("disk alert", alert.run_once, every=2, offset=0.6, stopped_after=SLOW_LOOP_SECONDS)
    if checks.archive:
        yield loop("archive check", checks.archive.check, every=2, offset=0.1, stopped_after=120)
    if leader.db.engine.name == "postgresql":
        # Not among the loops' connections, which may all be waiting for the stalled session.
        end_stalled = partial(
            stalled_sessions.end_stalled, leader.db.for_workload(Workload.MONITORING)
        )
        yield loop("stalled sessions", end_stalled, every=2, offset=0.45)


def _leaders_loop(leader: Leadership, checks: SelfChecks) -> partial[Loop]:
    return partial(Loop, deadlines=checks.loops, when=leader.leads, may_sleep=leader.may_sleep)


def _core_loops(
    leader: Leadership, checks: SelfChecks, config: Config, vault: Vault, renew: Loop
) -> Iterator[Loop]:
    """The leader's loops that need nothing but the database."""
    loop = partial(_leaders_loop(leader, checks), is_excused=lambda: renew.is_held_up)
    dispatch = loop(
        "dispatch", DispatchLoop(leader).run_once, every=0.25, offset=0.15, is_urgent=True
    )
    yield dispatch
    # Starting jobs would take CPU from the ticks still to be recorded, so cron calls dispatch
    # itself between its rounds, and the two never overlap. Ticks fall on whole seconds, so cron
    # runs just after those.
    cron = CronLoop(leader, dispatch)
    yield loop("cron", cron.run_once, every=0.5, offset=0.01, lock=dispatch.lock)
    yield loop("rescue", RescueLoop(leader, config).run_once, every=1, offset=0.4)
    webhooks = WebhookDelivery(leader, vault, config.url or "")
    yield loop("webhooks", webhooks.run_once, every=1, offset=0.3)
    yield loop("alerts", AlertDelivery(leader, config, vault).run_once, every=1, offset=0.35)


def _slow_loops(
    leader: Leadership, checks: SelfChecks, config: Config, archive: Archive | None
) -> Iterator[Loop]:
    """The leader's other loops."""
    loop = partial(_leaders_loop(leader, checks), stopped_after=SLOW_LOOP_SECONDS)
    redis = Connection(config.redis_url) if config.redis_url else None
    health = HealthChecks(leader, checks, config, RedisBackend(redis) if redis else None)
    yield loop("health checks", health.run_once, every=2, offset=0.2, stopped_after=120)
    yield loop("comparisons", ComparisonLoop(leader).run_once, every=0.5, offset=0.25)
    yield loop("task selection", TaskSelection(leader).run_once, every=1, offset=0.05)
    yield loop("refills", RefillLoop(leader).run_once, every=1, offset=0.85)
    yield loop("clock adjustment", ClockAdjustment(leader).run_once, every=1, offset=0.8)
    yield loop("compaction", CompactionLoop(leader).run_once, every=2, offset=0.75)
    yield loop(
        "retention",
        RetentionLoop(leader, config, archive).run_once,
        every=30,
        offset=5.6,
        when=leader.may_expire_data,
    )
    if redis:
        proxies = ProxyChecks(leader.db, config, RedisBackend(redis))
        yield loop("frontier cleanup", FrontierCleanup(leader, redis).run_once, every=1, offset=0.8)
        yield loop("proxies", proxies.run_once, every=2.5, offset=0.9)
