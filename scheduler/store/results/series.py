"""A series is the jobs that crawl the same thing over time, such as those of one schedule.

Retries and replays can produce several jobs for the same point in time. The newest successful one
counts, except that a partial job never displaces a complete one.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Select, exists, select
from sqlalchemy.orm import aliased

from crawlplatform.errors import ConflictError, NotFoundError
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import State
from scheduler.store.columns import Unindexed
from scheduler.store.database import Database, Transaction
from scheduler.store.tables import Job, Schedule

SCHEDULE_PREFIX = "schedule:"
JOBS_PER_READ = 100

OtherJob = aliased(Job)
OTHER_STATE = Unindexed(OtherJob.state)


def for_schedule(name: str) -> str:
    return SCHEDULE_PREFIX + name


def for_spec(spec: JobSpec) -> str:
    """The series of a job without a schedule. ``spec.tasks`` is a list's name, or a digest."""
    identity = json.dumps([spec.project, spec.spider, spec.args, spec.tasks], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()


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
    query = _good(series).where(*conditions).order_by(Job.as_of.desc())
    return tx.scalars(query.limit(limit)).all()


def iter_good(
    db: Database, series: str, since: datetime | None, until: datetime | None
) -> Iterator[Sequence[Job]]:
    """Yield the jobs that count, oldest first and in batches, unless their items have expired."""
    query = _good(series).where(*within(since, until)).order_by(Job.as_of).limit(JOBS_PER_READ)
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


def _good(series: str) -> Select[Job]:
    equally_complete = OtherJob.crawl_complete == Job.crawl_complete
    better = (OtherJob.crawl_complete & ~Job.crawl_complete) | (
        equally_complete & (OtherJob.number > Job.number)
    )
    good = (Unindexed(Job.state) == State.SUCCEEDED, Job.is_verification.is_(False))
    displaced = has_other(OTHER_STATE == State.SUCCEEDED, better)
    return select(Job).where(Job.series == series, *good, ~displaced)
