"""The queue of jobs whose stored changes may be missing or out of date.

Queuing a job too often is harmless: its rows are computed again only if the jobs that they come
from are no longer the same. See ``comparison_steps``.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum

from sqlalchemy import Text, select, type_coerce, update

from scheduler.policy.states import Completeness, TaskScope
from scheduler.store.database import Transaction
from scheduler.store.results import series
from scheduler.store.results.predecessors import MAX_JOBS_BACK
from scheduler.store.tables import Comparison, Job

MAX_FOLLOWERS = 100
NUMBERS_PER_SCAN = 500
SPEC_JSON = type_coerce(Job.spec, Text)


class Queue(IntEnum):
    PROMPT = 0
    """Jobs that have just ended, for which an alert or a webhook may be waiting."""
    BACKGROUND = 1


def add(tx: Transaction, job: Job, queue: Queue = Queue.PROMPT) -> None:
    """Queue a locked job that has become its window's data, and the jobs that this affects.

    The feed orders the transactions that publish a schedule's jobs, so that each sees the
    comparisons of all that came before it.
    """
    requeue(tx, _followers(tx, job), queue)
    if not job.spec.key:
        return
    comparison = _enqueue(tx, job, queue)
    if queue == Queue.PROMPT and _is_watched(tx, job):
        comparison.reports = comparison.reports or {}


def add_for_webhook(tx: Transaction, job: Job) -> bool:
    """Have the changes of a job that has ended counted. Return False if it has none to count."""
    if not job.spec.key or job.data == Completeness.NONE or job.tasks_of:
        return False
    if job.schedule is None:  # the others were queued when they were published
        _enqueue(tx, job, Queue.PROMPT)
    return True


def requeue(tx: Transaction, numbers: Collection[int], queue: Queue = Queue.BACKGROUND) -> None:
    """Have these jobs' comparisons looked at again, as when their items have expired."""
    if not numbers:
        return
    these = update(Comparison).where(Comparison.job_number.in_(numbers))
    tx.execute(these.values(revision=Comparison.revision + 1))
    is_less_urgent = Comparison.queue.is_(None) | (Comparison.queue > int(queue))
    tx.execute(these.where(is_less_urgent).values(queue=int(queue), queued_at=tx.now))


def waiting(tx: Transaction, queue: Queue, skip: Collection[object], limit: int) -> Sequence[int]:
    """Return the numbers of the jobs that have waited longest for a turn."""
    query = select(Comparison.job_number).where(
        Comparison.queue == int(queue), Comparison.job_number.not_in(skip)
    )
    return tx.scalars(
        query.order_by(Comparison.queued_at, Comparison.job_number).limit(limit)
    ).all()


def highest_number(tx: Transaction) -> int:
    columns = (Job.number, Comparison.job_number)
    return max(tx.scalar(select(each).order_by(each.desc()).limit(1)) or 0 for each in columns)


def overlooked(tx: Transaction, last: int) -> list[int]:
    """Scan the job numbers up to ``last`` for what a scheduler of version 0.1.0 has left undone.

    It neither queues the jobs that it ends, nor deletes the changes of the jobs that it expires.
    """
    first = last - NUMBERS_PER_SCAN + 1
    may_have_key = SPEC_JSON.contains('"key":"') | SPEC_JSON.contains('"key":[')
    unqueued = (
        select(Job)
        .outerjoin(Comparison, Comparison.job_number == Job.number)
        .where(Job.number.between(first, last), Comparison.job_number.is_(None))
        .where(Job.schedule.is_not(None), series.rank(Job) > 0, may_have_key)
    )
    expired = (
        select(Comparison.job_number)
        .outerjoin(Job, Comparison.job_number == Job.number)
        .where(Comparison.job_number.between(first, last))
        .where(Job.number.is_(None) | ((Job.items == 0) & (Comparison.row_count > 0)))
    )
    found = [job.number for job in tx.scalars(unqueued) if job.spec.key and job.has_all_items]
    return sorted([*found, *tx.scalars(expired)], reverse=True)


def add_overlooked(tx: Transaction, numbers: Sequence[int]) -> None:
    query = select(Job).where(Job.number.in_(numbers)).order_by(Job.number)
    for job in tx.scalars(query.with_for_update()).all():
        add(tx, job, Queue.BACKGROUND)
    requeue(tx, numbers)


def _enqueue(tx: Transaction, job: Job, queue: Queue) -> Comparison:
    comparison = tx.lock(Comparison, Comparison.job_number == job.number)
    if comparison is None:
        tx.add(comparison := Comparison(job_number=job.number, revision=0))
    comparison.revision += 1
    if comparison.queue is None or comparison.queue > queue:
        comparison.queue, comparison.queued_at = int(queue), tx.now
    return comparison


def later_windows(tx: Transaction, job: Job) -> Sequence[Job]:
    """Return the good jobs of later windows that had ended when this one's data arrived."""
    is_later = Job.as_of > job.as_of
    if not job.is_rerun and not job.window_data:
        # After the clock has been set back, a job that ran earlier may look later.
        is_later &= Job.number > job.number
    found = series.newest_good(tx, job.series, is_later, limit=MAX_JOBS_BACK)
    arrived_at = max(part.finished_at or tx.now for part in series.parts(tx, job))
    return [each for each in found if (each.finished_at or tx.now) <= arrived_at]


def _is_watched(tx: Transaction, job: Job) -> bool:
    """Watches report what the site shows now, so a replay does not count.

    An old window counts only while it may have the newest values of items that later ones missed.
    """
    later = later_windows(tx, job)
    is_superseded = len(later) == MAX_JOBS_BACK or any(each.is_exhaustive for each in later)
    return not (job.replay_of or is_superseded)


def _followers(tx: Transaction, job: Job) -> list[int]:
    """Return the jobs that this one displaces, and those that may now be compared with it."""
    # No job is compared with anything before a complete job that ran in its own window.
    is_last = Job.crawl_complete & Job.fetched_at.is_(None) & (series.rank(Job) > 0)
    is_last &= Job.task_scope.is_distinct_from(TaskScope.SOME)
    query = (
        select(Job.number, Job.as_of, is_last)
        .join(Comparison, Comparison.job_number == Job.number)
        .where(Job.series == job.series, Job.as_of >= job.as_of, Job.number != job.number)
    )
    found, end = [], None
    for number, as_of, ends_search in tx.execute(query.order_by(Job.as_of).limit(MAX_FOLLOWERS)):
        if end and as_of > end:
            break
        found.append(number)
        if ends_search and as_of > job.as_of:
            end = as_of
    return found
