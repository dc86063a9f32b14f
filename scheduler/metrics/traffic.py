"""Metrics of Redis, and of the domains and proxies that it tracks."""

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
from scheduler.policy.proxy_pool import ProxyHealth

MAX_DOMAINS = 50
CANDIDATES = 500  # domains with a rule, and as many recently crawled ones
OUTCOMES = {"success": "successes", "block": "blocks", "error": "errors"}
# Alert rules written for version 0.1.0 expect "failing" to cover the proxies that are down.
HEALTH_LABELS = {each: each for each in ProxyHealth} | {ProxyHealth.DOWN: ProxyHealth.FAILING}


def collect(redis: Connection, with_rules: Iterable[str], pool: Sequence[Proxy]) -> list[Metric]:
    backend = RedisBackend(redis)
    try:
        backend.ping()
        found = [*_domains(backend, with_rules), _proxies(backend, pool)]
        if used := redis.info().get("used_memory"):
            found.insert(0, single_gauge("redis_memory_bytes", "The memory that Redis uses.", used))
    except UnavailableError:
        found = []
    return [single_gauge("redis_up", "1 if Redis answers this replica.", bool(found)), *found]


def _domains(backend: RedisBackend, with_rules: Iterable[str]) -> Iterator[Metric]:
    """Report only the busiest domains, among those that have a rule or were crawled recently."""
    names = sorted({*islice(with_rules, CANDIDATES), *backend.traffic.recent_domains(CANDIDATES)})
    pairs = (
        pair for pair in zip(names, backend.traffic.of(names), strict=True) if pair[1].requests
    )
    busy = dict(nlargest(MAX_DOMAINS, pairs, key=lambda pair: pair[1].requests))
    requests = {
        (name, outcome): getattr(traffic, field)
        for name, traffic in busy.items()
        for outcome, field in OUTCOMES.items()
    }
    yield counter(
        "domain_requests", "Requests to the domain, by all jobs.", "domain outcome", requests
    )
    latencies = {name: traffic.total_latency_seconds for name, traffic in busy.items()}
    yield counter(
        "domain_latency_seconds", "The total latency of its requests.", "domain", latencies
    )


def _proxies(backend: RedisBackend, pool: Sequence[Proxy]) -> Metric:
    counts = Counter({(each.tier, label): 0 for each in pool for label in HEALTH_LABELS.values()})
    scores = backend.health.of_proxies([proxy.id for proxy in pool])
    for proxy, score in zip(pool, scores, strict=True):
        health = ProxyHealth.of(score.fault, has_answered=score.has_answered)
        counts[proxy.tier, HEALTH_LABELS[health]] += 1
    return gauge("proxies", "Proxies in the pool.", "tier health", counts)
