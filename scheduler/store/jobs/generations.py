"""Starts a job's crawl over. The caller holds the job's lock.

The old items may be millions, so they are deleted over many transactions. That is safe only while
no attempt can add to them or rely on them: before a plain job's next attempt is claimed, and before
any worker has joined a frontier job's new generation.
"""

from scheduler.policy.fill_rates import FillRates
from scheduler.store.database import Transaction
from scheduler.store.results import item_writes, unit_outcomes
from scheduler.store.tables import Attempt, Job


def is_joined(tx: Transaction, job: Job) -> bool:
    """Whether a worker has ever joined the frontier of the job's current generation."""
    joined = (Attempt.job_number == job.number, Attempt.generation == job.generation)
    return tx.find(Attempt, *joined) is not None


def abandon_frontier(job: Job) -> None:
    """Begin a new generation, so that the workers of the current one can store nothing more."""
    job.generation += 1
    job.has_redis_keys, job.drained = True, job.is_ending


def discard_some(tx: Transaction, job: Job) -> bool:
    """Delete a batch of what earlier attempts stored. Return False once there is nothing left."""
    if (job.items and item_writes.delete_oldest(tx, job)) or unit_outcomes.delete_some(tx, job):
        return True
    job.fill_rates = FillRates()
    return False
