"""Metrics of the bytes that jobs have moved through the proxy pool."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from scheduler.metrics.families import counter, gauge
from scheduler.store.cluster import proxy_use
from scheduler.store.database import Transaction


def collect(tx: Transaction) -> Iterator[Metric]:
    tiers = {each.tier: each.bytes for each in proxy_use.by_tier(tx)}
    yield counter("proxy_bytes", "Bytes sent to and received from proxies.", "tier", tiers)
    top = proxy_use.top_jobs(tx)
    jobs = {(job.id, job.spider, tier): size for job in top for tier, size in job.bytes.items()}
    help_text = "The same for the recent jobs that have moved the most."
    yield gauge("job_proxy_bytes", help_text, "job_id spider tier", jobs)
