"""The front page: what is broken or late, and then the queue, the nodes and the throughput."""

from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Request, Response

from scheduler.api.dependencies import Db, OwnChecks
from scheduler.dashboard import charts, problems
from scheduler.dashboard.redis_state import ProbedRedis
from scheduler.dashboard.rendering import render
from scheduler.policy.states import ACTIVE, State
from scheduler.services import nodes
from scheduler.services.job_views import view_jobs
from scheduler.store.jobs import jobs, stats
from scheduler.store.schedules import listings

router = APIRouter()

MAX_PROBLEMS = 8
JOBS_SHOWN = 8
JOBS_CHARTED = 1500
CHARTED_SPAN = timedelta(days=1)


@router.get("/")
def show_overview(request: Request, db: Db, own: OwnChecks, redis: ProbedRedis) -> Response:
    all_nodes = nodes.list_all(db)
    with db.read() as tx:
        found = problems.gather(tx, own, all_nodes, redis_is_down=redis.is_down)
        ended = stats.recently_ended(tx, tx.now - CHARTED_SPAN, JOBS_CHARTED)
        active = [
            jobs.list_newest(tx, limit=JOBS_SHOWN, states=[state]) for state in reversed(ACTIVE)
        ]
        ended_states = [state for state in State if not state.active]
        values: dict[str, Any] = {
            "now": tx.now,
            "paused": listings.count_paused(tx),
            "counts": stats.count_active(tx),
            "queued_since": stats.oldest_queued_at(tx),
            "chart": charts.throughput(ended, tx.now, is_complete=len(ended) < JOBS_CHARTED),
            "active": view_jobs(tx, [job for each in active for job in each][:JOBS_SHOWN]),
            "ended": view_jobs(tx, jobs.list_newest(tx, limit=JOBS_SHOWN, states=ended_states)),
        }
    shown, has_more = found[:MAX_PROBLEMS], len(found) > MAX_PROBLEMS
    return render(request, "overview", problems=shown, has_more=has_more, nodes=all_nodes, **values)
