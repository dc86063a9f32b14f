"""Runs every loop with APScheduler, on every replica. Most do nothing unless the replica leads."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from apscheduler.schedulers.background import BackgroundScheduler

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import CrawlError
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.loops.alert_delivery import AlertDelivery
from scheduler.loops.cron import CronLoop
from scheduler.loops.dispatch import DispatchLoop
from scheduler.loops.frontier_cleanup import FrontierCleanup
from scheduler.loops.health_checks import HealthChecks
from scheduler.loops.leadership import Leadership
from scheduler.loops.proxy_checks import ProxyChecks
from scheduler.loops.replica_heartbeat import ReplicaHeartbeat
from scheduler.loops.rescue import RescueLoop
from scheduler.loops.retention import RetentionLoop
from scheduler.loops.webhook_delivery import WebhookDelivery
from scheduler.store.cluster import lease, replicas
from scheduler.vault import Vault

logger = logging.getLogger(__name__)


class Loop:
    def __init__(
        self,
        name: str,
        run_once: Callable[[], None],
        when: Callable[[], bool],
        *,
        never_with: "Loop | None" = None,
    ) -> None:
        self.name = name
        self._run_once = run_once
        self._when = when
        self._failing = False
        self._lock: threading.RLock = never_with._lock if never_with else threading.RLock()

    def __call__(self) -> None:
        if not self._when():
            return
        try:
            with self._lock:
                self._run_once()
        except CrawlError as error:
            if not self._failing:  # once for an outage, not four times a second
                logger.warning("The %s loop is held up: %s", self.name, error)
            self._failing = True
        else:
            self._failing = False


@contextmanager
def running_loops(
    leader: Leadership, config: Config, archive: Archive | None, vault: Vault, folder: Path
) -> Iterator[None]:
    replica = ReplicaHeartbeat(leader, config, vault, folder)
    timer = _build_scheduler(leader, replica, config, archive, vault)
    timer.start()
    try:
        yield
    finally:
        timer.shutdown()
        with suppress(CrawlError):
            leader.resign()
            replica.leave()


def _build_scheduler(
    leader: Leadership,
    replica: ReplicaHeartbeat,
    config: Config,
    archive: Archive | None,
    vault: Vault,
) -> BackgroundScheduler:
    def leads() -> bool:
        return leader.epoch is not None

    # What is due is read from the database, so a run that APScheduler skips loses nothing.
    timer = BackgroundScheduler(
        timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
    )
    renew = Loop("lease", leader.run_once, lambda: True)
    check_in = Loop("replica heartbeat", replica.run_once, lambda: True)
    renew()
    check_in()
    redis = Connection(config.redis_url) if config.redis_url else None
    health = HealthChecks(leader, config, RedisBackend(redis) if redis else None)
    second = datetime.now(UTC).replace(microsecond=0)
    dispatch = Loop("dispatch", DispatchLoop(leader).run_once, leads)
    # Starting jobs would take CPU from the ticks still to be recorded, so cron calls dispatch
    # itself between its rounds, and the two never overlap.
    cron = Loop("cron", CronLoop(leader, dispatch).run_once, leads, never_with=dispatch)
    # Each loop, its interval and its offset, in seconds. Ticks fall on whole seconds, so cron runs
    # just after those.
    loops = [
        (renew, lease.RENEW_EVERY.total_seconds(), 0.7),
        (check_in, replicas.REPORT_EVERY.total_seconds(), 0.65),
        (cron, 0.5, 0.01),
        (dispatch, 0.25, 0.15),
        (Loop("rescue", RescueLoop(leader, config).run_once, leads), 1, 0.4),
        (
            Loop("webhooks", WebhookDelivery(leader, vault, config.url or "").run_once, leads),
            1,
            0.3,
        ),
        (Loop("health checks", health.run_once, leads), 2, 0.2),
        (Loop("alerts", AlertDelivery(leader, config).run_once, leads), 1, 0.35),
        (Loop("retention", RetentionLoop(leader, config, archive).run_once, leads), 30, 5.6),
    ]
    if redis:
        checks = ProxyChecks(leader.db, config, RedisBackend(redis))
        loops.append(
            (Loop("frontier cleanup", FrontierCleanup(leader, redis).run_once, leads), 1, 0.8)
        )
        loops.append((Loop("proxies", checks.run_once, leads), 2.5, 0.9))
    for loop, every, offset in loops:
        start = second + timedelta(seconds=offset)
        timer.add_job(loop, "interval", seconds=every, start_date=start, name=loop.name)
    return timer
