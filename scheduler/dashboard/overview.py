"""/: what is broken or late, and then the queue, the nodes and the throughput."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from fastapi import APIRouter, Request, Response

from scheduler.api.alerts import AlertView, list_alerts
from scheduler.api.dependencies import Db
from scheduler.api.job_views import view_jobs
from scheduler.api.nodes import NodeView, list_nodes
from scheduler.dashboard import charts
from scheduler.dashboard.redis_state import Probed
from scheduler.dashboard.rendering import render
from scheduler.policy import schedule_health
from scheduler.policy.alerts import AlertKind
from scheduler.policy.states import ACTIVE, State
from scheduler.store.cluster import lease
from scheduler.store.jobs import jobs, stats
from scheduler.store.schedules import listings
from scheduler.store.schedules.listings import ScheduleStatus

router = APIRouter()

MAX_TROUBLES = 8
JOBS_SHOWN = 8
JOBS_CHARTED = 1500
CHARTED_SPAN = timedelta(days=1)
WARNINGS = (AlertKind.STALE, AlertKind.GAPS, AlertKind.LOW_DISK)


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
        return self.kind in WARNINGS


@router.get("/")
def show_overview(request: Request, db: Db, redis: Probed) -> Response:
    nodes = list_nodes(db).results
    alerts = list_alerts(db, is_open=True, limit=4 * MAX_TROUBLES).results
    with db.read() as tx:
        entries = listings.list_by_name(tx, unhealthy=True, limit=MAX_TROUBLES + 1)
        troubles = _in_order(
            *map(_of_alert, alerts),
            *_of_cluster(nodes, has_leader=bool(lease.current(tx)), redis_is_down=redis.is_down),
            *map(_of_schedule, entries),
        )
        ended = stats.recently_ended(tx, tx.now - CHARTED_SPAN, JOBS_CHARTED)
        active = [
            jobs.list_newest(tx, limit=JOBS_SHOWN, states=[state]) for state in reversed(ACTIVE)
        ]
        over = [state for state in State if not state.active]
        values: dict[str, Any] = {
            "now": tx.now,
            "counts": stats.count_active(tx),
            "queued_since": stats.oldest_queued_at(tx),
            "chart": charts.throughput(ended, tx.now, is_all=len(ended) < JOBS_CHARTED),
            "active": view_jobs(tx, [job for each in active for job in each][:JOBS_SHOWN]),
            "ended": view_jobs(tx, jobs.list_newest(tx, limit=JOBS_SHOWN, states=over)),
        }
    shown, has_more = troubles[:MAX_TROUBLES], len(troubles) > MAX_TROUBLES
    return render(request, "overview", troubles=shown, has_more=has_more, nodes=nodes, **values)


def _in_order(*troubles: Problem) -> list[Problem]:
    """Each once, however it was found. The cluster's come first, as they may cause the rest."""
    first: dict[tuple[str, str], Problem] = {}
    for trouble in troubles:
        first.setdefault((trouble.kind, trouble.subject), trouble)
    return sorted(
        first.values(), key=lambda each: (each.is_warning, each.page not in ("/", "/nodes"))
    )


def _of_cluster(
    nodes: Sequence[NodeView], *, has_leader: bool, redis_is_down: bool
) -> Iterator[Problem]:
    """Seen directly, because alerts need a leader and take a while."""
    if not has_leader:
        cause = "No window is planned and no job starts until one does."
        yield Problem("leader", "", "No scheduler leads", cause, "/nodes")
    if redis_is_down:
        cause = "Crawling waits until it is back."
        yield Problem(AlertKind.REDIS_DOWN, "redis", "Redis does not answer", cause, "/nodes")
    if not nodes:
        cause = "No job can start. `crawlctl nodes add` says how to add one."
        yield Problem("nodes", "", "No node has joined", cause, "/nodes")
    for node in nodes:
        if not (node.alive or node.draining):
            title, cause = f"Node {node.name} is dead", "It has stopped reporting."
            yield Problem(AlertKind.NODE_LOST, node.name, title, cause, "/nodes", node.seen_at)


def _of_alert(alert: AlertView) -> Problem:
    return Problem(alert.kind, alert.subject, alert.title, alert.cause, alert.page, alert.opened_at)


def _of_schedule(entry: ScheduleStatus) -> Problem:
    """It is shown from its first failure, although an alert waits for more."""
    name, record = entry.schedule.name, entry.record
    if record.last and (finding := schedule_health.failing_incident(name, record, alert_after=1)):
        return Problem(**vars(finding), since=record.last.at)
    return Problem(
        **vars(schedule_health.stale_incident(name, record, entry.schedule.spec.fresh_within or ""))
    )
