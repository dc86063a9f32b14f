"""Reads the Scrapy stats of a job's attempts."""

from sqlalchemy import select

from crawlplatform.protocol import Stats
from scheduler.policy import job_stats
from scheduler.policy.states import State
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, Job


def combined(tx: Transaction, job: Job) -> Stats:
    """An attempt that succeeded comes last, so that the job has its ``finish_reason``."""
    query = select(Attempt.stats).where(Attempt.job_number == job.number)
    found = tx.scalars(query.order_by(Attempt.state == State.SUCCEEDED, Attempt.number))
    return job_stats.combine(list(filter(None, found)))


def current_and_replaced(tx: Transaction, job: Job) -> tuple[list[Stats], list[Stats]]:
    """Return the stats of the attempts whose items the job has, and those of the others."""
    started = (Attempt.job_number == job.number, Attempt.started_at.is_not(None))
    query = select(Attempt.stats, Attempt.generation).where(*started).order_by(Attempt.number)
    rows = tx.execute(query).all()
    current: list[Stats] = []
    replaced: list[Stats] = []
    for row in rows:
        is_current = row.generation == job.generation if job.is_resumable else row is rows[-1]
        (current if is_current else replaced).append(row.stats or {})
    return current, replaced
