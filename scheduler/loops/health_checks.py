"""Alerts on problems that no transaction notices: silent nodes, outages, blocks and full disks."""

import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.traffic import REFUSALS_IN_A_ROW
from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import SHUTTING_DOWN
from crawlplatform.rules.proxy_tier import Tier
from scheduler.config import Config
from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import Sleep
from scheduler.policy import disks
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.liveness import MAX_NODE_SILENCE
from scheduler.services.self_checks import SelfChecks
from scheduler.store.alerts import alerts
from scheduler.store.cluster import domains, lease, nodes, proxies, replicas
from scheduler.store.database import Transaction
from scheduler.store.schedules import health_records
from scheduler.store.tables import Alert

LOST_AFTER = 2 * MAX_NODE_SILENCE
REBOOT_GRACE = timedelta(minutes=5)
HEALTHY_INTERVAL_SECONDS = 6
# These delays make a flapping problem one alert, and a brief one no alert at all.
CLOSE_AFTER_SECONDS = 10
OPEN_AFTER_SECONDS = {AlertKind.REDIS_DOWN: 5, AlertKind.NO_PROXY: 5}
MAX_BLOCKED_DOMAINS = 20  # among those without a rule, since a broad crawl meets hundreds
BLOCK_EXPIRY_SECONDS = 26 * 3600  # longer than the gap between a daily schedule's runs
CHECKED_KINDS = (
    AlertKind.NODE_LOST,
    AlertKind.LOW_DISK,
    AlertKind.DISK_FULL,
    AlertKind.REDIS_DOWN,
    AlertKind.NO_PROXY,
    AlertKind.DOMAIN_BLOCKED,
)

AlertKey = tuple[AlertKind, str]


class HealthChecks:
    def __init__(
        self, leader: Leadership, checks: SelfChecks, config: Config, redis: RedisBackend | None
    ) -> None:
        self._leader, self._checks, self._config, self._redis = leader, checks, config, redis
        self._guard = RowGuard(leader)
        self._differs_since: dict[tuple[AlertKey, int], float] = {}

    def run_once(self) -> Sleep:
        # The result of each check that could be made. The alerts of the others stay as they are.
        found: dict[AlertKind, list[Incident]] = {}

        def check(kind: AlertKind, incidents: Iterator[Incident]) -> None:
            with self._guard.isolating(f"the check for {kind}"):
                found[kind] = list(incidents)

        with self._leader.db.read() as tx:
            stale = health_records.newly_stale(tx)
            if (current := lease.current(tx)) is None or not lease.is_uninterrupted(tx, current):
                return None
            open_, uptime = (
                alerts.list_open(tx, CHECKED_KINDS),
                tx.now - current.uninterrupted_since,
            )
            ephemeral = (each for each in nodes.list_all(tx) if each.ephemeral)
            gone = [
                each.id for each in ephemeral if min(tx.now - each.seen_at, uptime) > LOST_AFTER
            ]
            check(AlertKind.NODE_LOST, _lost_nodes(tx, uptime, open_))
            check(AlertKind.LOW_DISK, self._low_disks(tx))
            check(AlertKind.DISK_FULL, self._full_disks(tx))
        self._guard.write_each(stale, health_records.report_stale)
        self._guard.write_each(gone, nodes.forget_if_silent)
        try:
            if self._redis:
                self._redis.ping()
            check(AlertKind.DOMAIN_BLOCKED, self._blocked_domains(open_))
            check(AlertKind.NO_PROXY, self._dead_tiers())
            found[AlertKind.REDIS_DOWN] = []
        except UnavailableError as error:
            found[AlertKind.REDIS_DOWN] = [self._outage(error)]
        self._reconcile(
            {(each.kind, each.subject): each for group in found.values() for each in group},
            [alert for alert in open_ if alert.kind in found],
        )
        return None if open_ or self._differs_since else HEALTHY_INTERVAL_SECONDS

    def _reconcile(self, found: dict[AlertKey, Incident], open_: Sequence[Alert]) -> None:
        """Update the open alerts, and open and close others once a difference has lasted.

        The wait to close an alert starts again whenever the alert is reported again.
        """
        counts = {(alert.kind, alert.subject): alert.count for alert in open_}
        differing = [(key, counts.get(key, 0)) for key in found.keys() ^ counts.keys()]
        now = time.monotonic()
        self._differs_since = {each: self._differs_since.get(each, now) for each in differing}
        ages = {key: now - since for (key, _), since in self._differs_since.items()}
        new = [k for k in ages if k in found and ages[k] >= OPEN_AFTER_SECONDS.get(k[0], 0)]
        resolved = [k for k in ages if k not in found and ages[k] >= CLOSE_AFTER_SECONDS]
        outdated = [
            incident
            for alert in open_
            if (incident := found.get((alert.kind, alert.subject)))
            and (incident.title, incident.cause) != (alert.title, alert.cause)
        ]
        self._guard.write_each(outdated, alerts.refresh)
        self._guard.write_each(map(found.__getitem__, sorted(new)), alerts.report)
        self._guard.write_each(sorted(resolved), lambda tx, key: alerts.close(tx, [key[0]], key[1]))

    def _low_disks(self, tx: Transaction) -> Iterator[Incident]:
        """Dead machines count too, by their last report, since a full disk may have killed them."""
        machines = [
            *((f"Node {each.name}", each.usage) for each in nodes.list_all(tx)),
            *((f"Scheduler {each.name}", each.usage) for each in replicas.list_all(tx)),
        ]
        spaces = [(name, disks.space_of(usage)) for name, usage in machines]
        if archive := self._checks.archive:
            spaces.append((disks.ARCHIVE, archive.space))
        for name, space in spaces:
            if space and space.total and space.free < self._config.low_disk:
                yield disks.low_disk_incident(name, space)

    def _full_disks(self, tx: Transaction) -> Iterator[Incident]:
        """The database's own disk has ``DatabaseDiskAlert``."""
        found = [*map(nodes.full_disk, nodes.list_all(tx)), self._checks.full_archive()]
        for full in filter(None, found):
            yield full.incident(alerts.disk_full_kind(tx))

    def _blocked_domains(self, open_: Sequence[Alert]) -> Iterator[Incident]:
        if self._redis is None:
            return
        known = [alert.subject for alert in open_ if alert.kind == AlertKind.DOMAIN_BLOCKED]
        recent = self._redis.traffic.recently_blocked(10 * MAX_BLOCKED_DOMAINS)
        if not (names := list(dict.fromkeys([*known, *recent]))):
            return
        traffic = dict(zip(names, self._redis.traffic.of(names), strict=True))
        # A domain that is no longer crawled may still block us, but its alert must make room for
        # others.
        expired = {
            name for name in names if traffic[name].blocked_seconds_ago > BLOCK_EXPIRY_SECONDS
        }
        self._guard.write_each(
            expired.intersection(known),
            lambda tx, name: alerts.dismiss(tx, [AlertKind.DOMAIN_BLOCKED], name),
        )
        causes = {
            name: each.blocked_because
            for name, each in traffic.items()
            if each.blocked_because and name not in expired
        }
        with self._leader.db.read() as tx:
            with_rules = domains.names_with_rules(tx, list(causes))
        others = islice((name for name in causes if name not in with_rules), MAX_BLOCKED_DOMAINS)
        for name in (*with_rules, *others):
            cause = f"Each of {REFUSALS_IN_A_ROW} tries was refused: {causes[name]}."
            yield Incident(
                AlertKind.DOMAIN_BLOCKED, name, f"{name} blocks requests", cause, f"/domains/{name}"
            )

    def _dead_tiers(self) -> Iterator[Incident]:
        if self._redis is None:
            return
        with self._leader.db.read() as tx:
            pool = proxies.pool(tx, self._config.proxies)
        for tier in Tier:
            own = [proxy for proxy in pool if proxy.tier == tier]
            batches = (own[start : start + 50] for start in range(0, len(own), 50))
            scores = (
                score
                for batch in batches
                for score in self._redis.health.of_proxies([proxy.id for proxy in batch])
            )
            if own and all(fault := score.fault for score in scores):
                cause = (
                    f"All {len(own):,} are failing, and jobs that need one wait. The last: {fault}."
                )
                yield Incident(
                    AlertKind.NO_PROXY, tier, f"No {tier} proxy works", cause, "/proxies"
                )

    def _outage(self, error: UnavailableError) -> Incident:
        cause = f"Crawling waits for it. The leader, {self._leader.name}, says: {error}"
        return Incident(AlertKind.REDIS_DOWN, "redis", "Redis is down", cause, "/")


def _lost_nodes(tx: Transaction, uptime: timedelta, open_: Sequence[Alert]) -> Iterator[Incident]:
    """Silence counts only since the last scheduler outage, unless the node is already lost."""
    known = {alert.subject for alert in open_ if alert.kind == AlertKind.NODE_LOST}
    all_nodes = nodes.list_all(tx)
    alive = {node.name for node in all_nodes if nodes.is_alive(tx, node)}
    for node in (node for node in all_nodes if node.name not in alive and not node.ephemeral):
        stopped = node.problem == SHUTTING_DOWN
        silence = min(tx.now - node.seen_at, uptime)
        overdue = silence > (REBOOT_GRACE if stopped else LOST_AFTER) and not node.draining
        if overdue or node.name in known:
            what = "It was shut down at" if stopped else "Nothing has been heard from it since"
            cause = f"{what} {node.seen_at:%Y-%m-%d %H:%M:%S} UTC. It was at {node.url}."
            yield Incident(
                AlertKind.NODE_LOST, node.name, f"Node {node.name} is lost", cause, "/nodes"
            )
