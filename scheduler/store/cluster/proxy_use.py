"""Which jobs have used the proxy pool, and how many bytes. Attempts report both in their stats."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import add

from sqlalchemy import func, select

from crawlplatform.protocol import Stats
from crawlplatform.proxies.stats import BYTES, HAD_POOL, bytes_by_tier
from crawlplatform.rules.proxy_tier import Tier
from scheduler.policy.states import State
from scheduler.store.cluster import counters
from scheduler.store.cluster.counters import CounterName
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, CounterRow, Job

RECENT_JOBS = 1000
TOP_JOBS = 10


@dataclass(frozen=True)
class TierTraffic:
    tier: Tier
    bytes: int
    bytes_this_month: int
    """The month is the calendar's, in UTC."""


@dataclass(frozen=True)
class JobTraffic:
    id: str
    spider: str
    schedule: str | None
    bytes: dict[Tier, int]


def note_pool(attempt: Attempt) -> None:
    """An attempt reports this itself too, unless it dies first or has the runtime of 0.1.0."""
    attempt.stats = (attempt.stats or {}) | {HAD_POOL: True}


def had_pool(tx: Transaction, job_id: str) -> bool:
    own = select(Attempt.id).join(Job, Job.number == Attempt.job_number).where(Job.id == job_id)
    return tx.scalar(own.where(Attempt.stats[HAD_POOL].as_boolean()).limit(1)) is not None


def count_bytes(tx: Transaction, attempt: Attempt, stats: Stats | None) -> None:
    """Add to the cluster's totals what ``stats`` has beyond the locked attempt's stored stats."""
    if attempt.report is not None:  # these stats will not be stored
        return
    added = Counter(bytes_by_tier(stats)) - Counter(bytes_by_tier(attempt.stats))
    for tier, size in added.items():
        label = f"{tier} {tx.now:%Y-%m}"
        counters.increment(tx, CounterName.PROXY_BYTES, label, size)


def by_tier(tx: Transaction) -> list[TierTraffic]:
    query = select(CounterRow.label, CounterRow.value).where(
        CounterRow.name == CounterName.PROXY_BYTES
    )
    months = {label: int(size) for label, size in tx.execute(query)}
    return [
        TierTraffic(
            tier,
            bytes=sum(size for label, size in months.items() if label.startswith(tier)),
            bytes_this_month=months.get(f"{tier} {tx.now:%Y-%m}", 0),
        )
        for tier in Tier
    ]


def top_jobs(tx: Transaction) -> list[JobTraffic]:
    """Return the recent or running jobs that have moved the most bytes, over all attempts."""
    if not tx.find(CounterRow, CounterRow.name == CounterName.PROXY_BYTES):
        return []  # most clusters have no proxies, and are spared the query
    newest = tx.scalar(select(func.max(Job.number))) or 0
    running = tx.scalars(select(Job.number).where(Job.state == State.RUNNING)).all()
    sums = [func.coalesce(func.sum(Attempt.stats[name].as_float()), 0) for name in BYTES.values()]
    total = reduce(add, sums)
    query = (
        select(Job.id, Job.spider, Job.schedule, *sums)
        .join(Attempt, Attempt.job_number == Job.number)
        .where((Job.number > newest - RECENT_JOBS) | Job.number.in_(running))
        .group_by(Job.id, Job.spider, Job.schedule)
        .having(total > 0)
        .order_by(total.desc(), Job.id)
    )
    return [
        JobTraffic(id_, spider, schedule, dict(zip(BYTES, map(int, sizes), strict=True)))
        for id_, spider, schedule, *sizes in tx.execute(query.limit(TOP_JOBS))
    ]
