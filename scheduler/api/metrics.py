"""/metrics"""

from collections.abc import Iterable
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from scheduler.api.dependencies import READ, Db, Redis, Settings
from scheduler.metrics import machines, traffic, workload
from scheduler.store.cluster import domains, proxies

router = APIRouter(tags=["health"], dependencies=[READ])


@dataclass
class Snapshot(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@router.get("/metrics", response_class=Response)
def read_metrics(db: Db, config: Settings, redis: Redis) -> Response:
    """For Prometheus. Every replica gives those of the whole cluster."""
    with db.read() as tx:
        families = [*workload.collect(tx), *machines.collect(tx)]
        ruled, pool = sorted(domains.rules(tx).domains), proxies.pool(tx, config.proxies)
    if redis:
        families += traffic.collect(redis, ruled, pool)
    return Response(generate_latest(Snapshot(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
