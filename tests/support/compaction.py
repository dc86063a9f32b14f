"""Compacts and expires items as the leader's loops do."""

from contextlib import contextmanager
from itertools import islice

from sqlalchemy import func, select

from scheduler.store import retention
from scheduler.store.jobs import compaction
from scheduler.store.results.compacted import cleanup
from tests.support import write_guard


def steps_of(driver, job):
    @contextmanager
    def write():
        with driver.write() as tx:
            write_guard.charge_to(compaction.__name__)
            yield tx

    return compaction.steps(driver.db, write, job.number)


def compact(driver, job, steps=None):
    """With ``steps``, stop after that many, as if the leader had been killed."""
    list(islice(steps_of(driver, job), steps))
    return driver.job(job.id)


def expire_items(driver, cutoff):
    while driver.do(retention.expire_items, cutoff) or driver.do(cleanup.delete_unused_versions):
        pass


def count(driver, table):
    return driver.do(lambda tx: tx.scalar(select(func.count()).select_from(table)))
