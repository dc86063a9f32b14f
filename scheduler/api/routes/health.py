"""Monitoring: /health, the probes, /metrics, and the routes of watchdogs and the doctor."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

import anyio
from fastapi import APIRouter, Response
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel

from crawlplatform.errors import UnavailableError
from scheduler.api.dependencies import (
    READ,
    AnyCaller,
    Db,
    OptionalBackend,
    OwnChecks,
    Redis,
    Settings,
)
from scheduler.metrics import machines, traffic, workload
from scheduler.policy.diagnosis import HEALTH_MESSAGES, Check, ClusterLiveness
from scheduler.services import diagnosis
from scheduler.services.views import Page
from scheduler.store.cluster import domains, proxies

router = APIRouter(tags=["health"])

T = TypeVar("T")

CHECK_TIMEOUT_SECONDS = 4


class HealthReport(BaseModel):
    status: Literal["ok", "error"]
    message: str
    checks: dict[str, bool]


@dataclass
class Snapshot(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@router.get("/health", responses={503: {"model": HealthReport}})
async def check_health(
    response: Response, db: Db, own: OwnChecks, backend: OptionalBackend
) -> HealthReport:
    """Check the database, Redis, the archive, the leader, the loops, the nodes and the disks.

    This route needs no token, so its answer names no host and no address.
    """
    checks = await _with_timeout(partial(diagnosis.check_database, db, own))
    checks = (checks or {"database": False}) | diagnosis.check_disks(own)
    if backend:
        checks["redis"] = bool(await _with_timeout(partial(diagnosis.redis_answers, backend)))
    if failures := [HEALTH_MESSAGES[name] for name, passed in checks.items() if not passed]:
        response.status_code = 503
        return HealthReport(status="error", message="; ".join(failures), checks=checks)
    return HealthReport(status="ok", message="all is well", checks=checks)


@router.get("/livez")
def check_liveness(own: OwnChecks) -> Literal["ok"]:
    """Fail only if restarting this scheduler would help, because one of its loops has stopped."""
    if stopped := own.loops.stopped():
        raise UnavailableError(f"these loops have stopped: {', '.join(stopped)}")
    return "ok"


@router.get("/readyz")
async def check_readiness(db: Db) -> Literal["ok"]:
    """Fail if this scheduler cannot serve calls, because it cannot reach the database."""
    if not await _with_timeout(partial(diagnosis.database_answers, db)):
        raise UnavailableError(HEALTH_MESSAGES["database"])
    return "ok"


@router.get("/metrics", dependencies=[READ], response_class=Response)
def read_metrics(db: Db, config: Settings, redis: Redis) -> Response:
    """Return the whole cluster's metrics, for Prometheus. Every replica gives the same."""
    with db.read() as tx:
        families = [*workload.collect(tx), *machines.collect(tx)]
        with_rules, pool = sorted(domains.rules(tx).domains), proxies.pool(tx, config.proxies)
    if redis:
        families += traffic.collect(redis, with_rules, pool)
    return Response(generate_latest(Snapshot(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/api/pulse", include_in_schema=False)
def report_to_watchdog(db: Db, own: OwnChecks, config: Settings, _: AnyCaller) -> ClusterLiveness:
    return diagnosis.watchdog_report(db, own, config)


@router.get("/api/diagnosis", dependencies=[READ], include_in_schema=False)
def diagnose(db: Db, own: OwnChecks, config: Settings, redis: Redis) -> Page[Check]:
    return Page(results=diagnosis.diagnose(db, own, config, redis))


async def _with_timeout(check: Callable[[], T]) -> T | None:
    """Run a check outside the shared thread pool, which a frozen database would exhaust."""
    with anyio.move_on_after(CHECK_TIMEOUT_SECONDS):
        own_thread = anyio.CapacityLimiter(1)
        return await anyio.to_thread.run_sync(check, abandon_on_cancel=True, limiter=own_thread)
    return None
