"""Gathers what the overview says is broken or late."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from scheduler.policy import schedule_health
from scheduler.policy.alerts import AlertKind
from scheduler.policy.diagnosis import Check, Level
from scheduler.policy.schedule_health import Condition
from scheduler.policy.units import show_count
from scheduler.services import capacity, diagnosis
from scheduler.services.nodes import NodeView
from scheduler.services.self_checks import SelfChecks
from scheduler.store.alerts import alerts
from scheduler.store.cluster import lease
from scheduler.store.database import Transaction
from scheduler.store.schedules import listings
from scheduler.store.schedules.listings import ScheduleStatus

MAX_READ = 50
WARNING_KINDS = (AlertKind.STALE, AlertKind.GAPS, AlertKind.LOW_DISK)
# The page for each of the doctor's checks that is not about the machines.
PAGES = {
    "queue": "/jobs?state=queued",
    "domains": "/domains?show=rules",
    "clock": "/schedules",
    "projects": "/releases",
    "proxies": "/proxies",
}
CLUSTER_PAGES = ("/", "/nodes", PAGES["queue"], PAGES["domains"])


@dataclass(frozen=True)
class Problem:
    kind: str
    subject: str
    title: str
    cause: str
    page: str
    since: datetime | None = None

    @property
    def is_warning(self) -> bool:
        return self.kind in (*WARNING_KINDS, Level.WARNING)


def gather(
    tx: Transaction, own: SelfChecks, nodes: Sequence[NodeView], *, redis_is_down: bool
) -> list[Problem]:
    """Return the problems once each, the cluster's first, since they may cause the others."""
    found = [
        *_from_alerts(tx),
        *_of_cluster(has_leader=bool(lease.current(tx)), redis_is_down=redis_is_down),
        *_of_nodes([each for each in nodes if not each.departing], capacity.may_have_no_node(tx)),
        *map(_from_check, diagnosis.unalerted_problems(tx, own)),
        *_of_schedules(tx),
    ]
    first: dict[tuple[str, str], Problem] = {}
    for problem in found:
        first.setdefault((problem.kind, problem.subject), problem)
    return sorted(
        first.values(), key=lambda each: (each.is_warning, each.page not in CLUSTER_PAGES)
    )


def describe_gap(tx: Transaction, name: str) -> tuple[str, str]:
    """Say how many of a schedule's last windows have no data, and why the last has none."""
    count, last = listings.latest_gap(tx, name)
    windows = "last window" if count == 1 else f"last {show_count(count, 'window')}"
    return f"{name} has no data for its {windows}", last.message if last else ""


def _from_alerts(tx: Transaction) -> Iterator[Problem]:
    for each in alerts.list_newest(tx, limit=MAX_READ, is_open=True):
        yield Problem(each.kind, each.subject, each.title, each.cause, each.page, each.opened_at)


def _from_check(check: Check) -> Problem:
    title, page = check.finding.removesuffix("."), PAGES.get(check.name, "/nodes")
    return Problem(check.level, check.finding + check.mend, title, check.mend, page)


def _of_cluster(*, has_leader: bool, redis_is_down: bool) -> Iterator[Problem]:
    """Check the cluster directly, because alerts need a leader and take time to open."""
    if not has_leader:
        cause = "No window is planned and no job starts until one does."
        yield Problem("leader", "", "No scheduler leads", cause, "/nodes")
    if redis_is_down:
        cause = "Crawling waits until it is back."
        yield Problem(AlertKind.REDIS_DOWN, "redis", "Redis does not answer", cause, "/nodes")


def _of_nodes(nodes: Sequence[NodeView], may_have_none: bool) -> Iterator[Problem]:
    if not (nodes or may_have_none):
        cause = "No job can start. `crawlctl nodes add` says how to add one."
        yield Problem("nodes", "", "No node has joined", cause, "/nodes")
    elif not may_have_none and all(node.problem or not node.alive for node in nodes):
        states = (f"{node.name} {node.problem if node.alive else 'is dead'}" for node in nodes[:3])
        yield Problem("nodes", "", "No node takes jobs", f"{'; '.join(states)}.", "/nodes")
    for node in (node for node in nodes if not node.draining):
        if not node.alive:
            title, cause = f"Node {node.name} is dead", "It has stopped reporting."
            yield Problem(AlertKind.NODE_LOST, node.name, title, cause, "/nodes", node.seen_at)
        elif node.problem:
            title, cause = f"Node {node.name} takes no jobs", f"It {node.problem}."
            yield Problem(Level.WARNING, node.name, title, cause, "/nodes")


def _of_schedules(tx: Transaction) -> Iterator[Problem]:
    for entry in listings.list_by_name(tx, unhealthy=True, limit=MAX_READ):
        if entry.condition != Condition.GAPS:
            yield _failing_or_late(entry)
        elif entry.schedule.spec.alert_gaps:
            name = entry.schedule.name
            yield Problem(AlertKind.GAPS, name, *describe_gap(tx, name), f"/schedules/{name}")


def _failing_or_late(entry: ScheduleStatus) -> Problem:
    """Show a schedule from its first failure, although its alert waits for more failures."""
    name, record = entry.schedule.name, entry.record
    if record.last and (incident := schedule_health.failing_incident(name, record, alert_after=1)):
        return Problem(**vars(incident), since=record.last.at)
    return Problem(
        **vars(schedule_health.stale_incident(name, record, entry.schedule.spec.fresh_within or ""))
    )
