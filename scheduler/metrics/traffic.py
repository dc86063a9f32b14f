"""Redis, and what it knows of domains and proxies."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import islice

from prometheus_client.metrics_core import Metric

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import UnavailableError
from crawlplatform.rules.proxy import Proxy
from scheduler.metrics.families import counter, gauge, single_gauge

MAX_DOMAINS = 50
CANDIDATES = 500  # of each kind
OUTCOMES = {"success": "successes", "block": "blocks", "error": "errors"}


def collect(redis: Connection, ruled: Iterable[str], pool: Sequence[Proxy]) -> list[Metric]:
    ledger = RedisBackend(redis)
    try:
        ledger.ping()
        memory = single_gauge("redis_memory_bytes", "In use.", redis.info()["used_memory"])
        found = [memory, *_domains(ledger, ruled), _proxies(ledger, pool)]
    except UnavailableError:
        found = []
    return [single_gauge("redis_up", "1 if it answers this replica.", bool(found)), *found]


def _domains(ledger: RedisBackend, ruled: Iterable[str]) -> Iterator[Metric]:
    """The busiest of those that have a rule or were crawled last, however many there are."""
    names = sorted({*islice(ruled, CANDIDATES), *ledger.traffic.recent_domains(CANDIDATES)})
    pairs = (pair for pair in zip(names, ledger.traffic.of(names), strict=True) if pair[1].requests)
    busy = dict(nlargest(MAX_DOMAINS, pairs, key=lambda pair: pair[1].requests))
    requests = {
        (name, outcome): getattr(traffic, field)
        for name, traffic in busy.items()
        for outcome, field in OUTCOMES.items()
    }
    yield counter("domain_requests", "By all jobs.", "domain outcome", requests)
    latencies = {name: traffic.total_latency_seconds for name, traffic in busy.items()}
    yield counter("domain_latency_seconds", "The sum over its requests.", "domain", latencies)


def _proxies(ledger: RedisBackend, pool: Sequence[Proxy]) -> Metric:
    counts = Counter({(each.tier, health): 0 for each in pool for health in ("healthy", "failing")})
    standings = ledger.health.of_proxies([proxy.id for proxy in pool])
    for proxy, standing in zip(pool, standings, strict=True):
        counts[proxy.tier, "failing" if standing.fault else "healthy"] += 1
    return gauge("proxies", "In the pool.", "tier health", counts)
