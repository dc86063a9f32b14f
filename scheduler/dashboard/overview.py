"""The front page: what is broken or late, and then the queue, the nodes and the throughput."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from fastapi import APIRouter, Request, Response

from scheduler.api.dependencies import Db
from scheduler.dashboard import charts
from scheduler.dashboard.redis_state import ProbedRedis
from scheduler.dashboard.rendering import render
from scheduler.policy import schedule_health
from scheduler.policy.alerts import AlertKind
from scheduler.policy.states import ACTIVE, State
from scheduler.services import alerts, nodes
from scheduler.services.alerts import AlertView
from scheduler.services.job_views import view_jobs
from scheduler.services.nodes import NodeView
from scheduler.store.cluster import lease
from scheduler.store.jobs import jobs, stats
from scheduler.store.schedules import listings
from scheduler.store.schedules.listings import ScheduleStatus

router = APIRouter()

MAX_PROBLEMS = 8
JOBS_SHOWN = 8
JOBS_CHARTED = 1500
CHARTED_SPAN = timedelta(days=1)
WARNING_KINDS = (AlertKind.STALE, AlertKind.GAPS, AlertKind.LOW_DISK)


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
        return self.kind in WARNING_KINDS


@router.get("/")
def show_overview(request: Request, db: Db, redis: ProbedRedis) -> Response:
    all_nodes = nodes.list_all(db)
    open_alerts = alerts.list_newest(db, 4 * MAX_PROBLEMS, None, is_open=True).results
    with db.read() as tx:
        entries = listings.list_by_name(tx, unhealthy=True, limit=MAX_PROBLEMS + 1)
        problems = _unique_by_urgency(
            *map(_alert_problem, open_alerts),
            *_cluster_problems(
                all_nodes, has_leader=bool(lease.current(tx)), redis_is_down=redis.is_down
            ),
            *map(_schedule_problem, entries),
        )
        ended = stats.recently_ended(tx, tx.now - CHARTED_SPAN, JOBS_CHARTED)
        active = [
            jobs.list_newest(tx, limit=JOBS_SHOWN, states=[state]) for state in reversed(ACTIVE)
        ]
        ended_states = [state for state in State if not state.active]
        values: dict[str, Any] = {
            "now": tx.now,
            "counts": stats.count_active(tx),
            "queued_since": stats.oldest_queued_at(tx),
            "chart": charts.throughput(ended, tx.now, is_complete=len(ended) < JOBS_CHARTED),
            "active": view_jobs(tx, [job for each in active for job in each][:JOBS_SHOWN]),
            "ended": view_jobs(tx, jobs.list_newest(tx, limit=JOBS_SHOWN, states=ended_states)),
        }
    shown, has_more = problems[:MAX_PROBLEMS], len(problems) > MAX_PROBLEMS
    return render(request, "overview", problems=shown, has_more=has_more, nodes=all_nodes, **values)


def _unique_by_urgency(*problems: Problem) -> list[Problem]:
    """Drop repeats, and put the cluster's problems first, since they may cause the others."""
    first: dict[tuple[str, str], Problem] = {}
    for problem in problems:
        first.setdefault((problem.kind, problem.subject), problem)
    return sorted(
        first.values(), key=lambda each: (each.is_warning, each.page not in ("/", "/nodes"))
    )


def _cluster_problems(
    all_nodes: Sequence[NodeView], *, has_leader: bool, redis_is_down: bool
) -> Iterator[Problem]:
    """Check the cluster directly, because alerts need a leader and take time to open."""
    if not has_leader:
        cause = "No window is planned and no job starts until one does."
        yield Problem("leader", "", "No scheduler leads", cause, "/nodes")
    if redis_is_down:
        cause = "Crawling waits until it is back."
        yield Problem(AlertKind.REDIS_DOWN, "redis", "Redis does not answer", cause, "/nodes")
    if not all_nodes:
        cause = "No job can start. `crawlctl nodes add` says how to add one."
        yield Problem("nodes", "", "No node has joined", cause, "/nodes")
    for node in all_nodes:
        if not (node.alive or node.draining):
            title, cause = f"Node {node.name} is dead", "It has stopped reporting."
            yield Problem(AlertKind.NODE_LOST, node.name, title, cause, "/nodes", node.seen_at)


def _alert_problem(alert: AlertView) -> Problem:
    return Problem(alert.kind, alert.subject, alert.title, alert.cause, alert.page, alert.opened_at)


def _schedule_problem(entry: ScheduleStatus) -> Problem:
    """Show a schedule from its first failure, although its alert waits for more failures."""
    name, record = entry.schedule.name, entry.record
    if record.last and (incident := schedule_health.failing_incident(name, record, alert_after=1)):
        return Problem(**vars(incident), since=record.last.at)
    return Problem(
        **vars(schedule_health.stale_incident(name, record, entry.schedule.spec.fresh_within or ""))
    )
