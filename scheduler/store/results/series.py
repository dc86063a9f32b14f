"""A series is the jobs that crawl the same thing over time, such as those of one schedule.

Retries and replays can produce several jobs for the same point in time. Of those that have data,
the newest counts, except that a partial job never displaces a complete one.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Select, case, exists, select, tuple_
from sqlalchemy.orm import aliased

from crawlplatform.errors import ConflictError, NotFoundError
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Completeness, State
from scheduler.store.columns import Unindexed
from scheduler.store.database import Database, Transaction
from scheduler.store.tables import Job, Schedule
from scheduler.store.tables.jobs import TASK_RETRY_PREFIX

SCHEDULE_PREFIX = "schedule:"
JOBS_PER_READ = 100

RANKS = {Completeness.NONE: 0, Completeness.PARTIAL: 1, Completeness.COMPLETE: 2}

OtherJob = aliased(Job)
OTHER_STATE = Unindexed(OtherJob.state)


def for_schedule(name: str) -> str:
    return SCHEDULE_PREFIX + name


def for_spec(spec: JobSpec) -> str:
    """The series of a job without a schedule. ``spec.tasks`` is a list's name, or a digest."""
    identity = json.dumps([spec.project, spec.spider, spec.args, spec.tasks], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()


def for_task_retries(job: Job) -> str:
    return TASK_RETRY_PREFIX + job.id


def task_retries(tx: Transaction, found: Iterable[Job]) -> dict[str, list[Job]]:
    """By the ids of jobs, the later jobs that retry their unfinished tasks, oldest first."""
    names = {for_task_retries(job): job.id for job in found if job.has_unfinished_tasks}
    retries = defaultdict(list)
    query = select(Job).where(Job.series.in_(names)).order_by(Unindexed(Job.number))
    for retry in tx.scalars(query) if names else ():
        retries[names[retry.series]].append(retry)
    return retries


def parts(tx: Transaction, job: Job) -> list[Job]:
    """Return a job, and then the retries that have added to its items."""
    return [job, *filter(has_added_items, task_retries(tx, [job])[job.id])]


def has_added_items(retry: Job) -> bool:
    is_kept = not (retry.state.active or retry.left_out)
    return is_kept and bool(retry.task_counts and retry.task_counts.succeeded)


def recovered(retries: Iterable[Job]) -> int:
    """Return how many tasks these retries have recovered."""
    kept = filter(has_added_items, retries)
    return sum(each.task_counts.succeeded for each in kept if each.task_counts)


def require_for_schedule(tx: Transaction, schedule: str) -> str:
    """The series of a schedule that exists, or that was removed and still has jobs."""
    series = for_schedule(schedule)
    if not (tx.find(Schedule, Schedule.name == schedule) or tx.find(Job, Job.series == series)):
        raise NotFoundError(f"there is no schedule {schedule!r}; `crawlctl schedules` lists them")
    return series


def latest_good(tx: Transaction, schedule: str) -> Job:
    if not (found := newest_good(tx, require_for_schedule(tx, schedule), limit=1)):
        raise ConflictError(f"no job of {schedule} has succeeded yet")
    newest = found[0]
    if newest.as_of > tx.now:  # the clock has been set back, so a job that ran later may look older
        ran_later = (Job.as_of <= tx.now, Job.number > newest.number, Job.replay_of.is_(None))
        found = newest_good(tx, newest.series, *ran_later, limit=1) or found
    return found[0]


def newest_good(
    tx: Transaction, series: str, *conditions: ColumnElement[bool], limit: int
) -> Sequence[Job]:
    query = good(series).where(*conditions).order_by(Job.as_of.desc())
    return tx.scalars(query.limit(limit)).all()


def best_of_window(tx: Transaction, job: Job, *conditions: ColumnElement[bool]) -> Job | None:
    """Return the job whose items are the data of this job's window."""
    same_time = (Job.series == job.series, Job.as_of == job.as_of, *conditions)
    query = select(Job).where(*same_time, rank(Job) > 0, ~Job.is_verification)
    return tx.scalar(query.order_by(rank(Job).desc(), Job.number.desc()).limit(1))


def outranks(job: Job, other: Job) -> bool:
    return (RANKS[job.data], job.number) > (RANKS[other.data], other.number)


def known_before(tx: Transaction, job: Job, moment: datetime, limit: int) -> Sequence[Job]:
    """Return the jobs of earlier windows that counted at ``moment``, going by what was fetched."""

    def was_fetched(each: type[Job]) -> ColumnElement[bool]:
        return each.fetched_at.is_(None) | (each.fetched_at < moment)

    query = select(Job).where(Job.series == job.series, Job.as_of < job.as_of, was_fetched(Job))
    query = query.where(*_HAS_DATA, ~has_other(_OTHER_IS_BETTER, was_fetched(OtherJob)))
    return tx.scalars(query.order_by(Job.as_of.desc()).limit(limit)).all()


def iter_good(
    db: Database, series: str, since: datetime | None, until: datetime | None
) -> Iterator[Sequence[Job]]:
    """Yield the jobs that count, oldest first and in batches, unless their items have expired."""
    query = good(series).where(*within(since, until)).order_by(Job.as_of).limit(JOBS_PER_READ)
    rest = query
    while True:
        with db.read() as tx:
            found = tx.scalars(rest).all()
        if not found:
            return
        yield [job for job in found if job.has_all_items]
        rest = query.where(Job.as_of > found[-1].as_of)


def within(since: datetime | None, until: datetime | None) -> list[ColumnElement[bool]]:
    """``since`` is included, and ``until`` is not."""
    return [*([Job.as_of >= since] if since else []), *([Job.as_of < until] if until else [])]


def has_other(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether the same time has another job, ``OtherJob``, that meets the conditions."""
    same_time = (OtherJob.series == Job.series, OtherJob.as_of == Job.as_of)
    return exists().where(
        *same_time, OtherJob.number != Job.number, ~OtherJob.is_verification, *conditions
    )


def rank(job: type[Job]) -> ColumnElement[int]:
    """``Job.data`` as a number, which is 0 for a job that has none."""
    return case(
        *((job.window_data == data, number) for data, number in RANKS.items()),
        (job.state != State.SUCCEEDED, RANKS[Completeness.NONE]),
        (job.crawl_complete, RANKS[Completeness.COMPLETE]),
        else_=RANKS[Completeness.PARTIAL],
    )


def good(series: str) -> Select[Job]:
    return _GOOD.where(Job.series == series)


# Built once, since building the query costs more than running it.
_HAS_DATA = (rank(Job) > 0, Job.is_verification.is_(False))
_OTHER_IS_BETTER = tuple_(rank(OtherJob), OtherJob.number) > tuple_(rank(Job), Job.number)
_GOOD = select(Job).where(*_HAS_DATA, ~has_other(_OTHER_IS_BETTER))
