"""Queue statistics, at a cost that does not grow with the number of past jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import exists, false, func, or_, select

from scheduler.policy.states import ACTIVE, State
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, Job, Schedule

ENDINGS_SEARCHED = 1000


@dataclass(frozen=True)
class WorkloadStats:
    jobs: dict[State, int]
    tasks: dict[State, int]
    oldest_wait: timedelta
    """The longest wait among the jobs that are ready to start."""
    schedules: int


def current(tx: Transaction) -> WorkloadStats:
    active = Job.state.in_(ACTIVE)
    with_tasks = select(Job.task_counts).where(active, Job.task_counts.is_not(None))
    all_counts = [each.by_state() for each in tx.scalars(with_tasks) if each]
    oldest = tx.scalar(select(func.min(Job.not_before)).where(Job.state == State.QUEUED))
    return WorkloadStats(
        jobs=count_active(tx),
        tasks={state: sum(each[state] for each in all_counts) for state in State},
        oldest_wait=max(tx.now - (oldest or tx.now), timedelta()),
        schedules=tx.execute(select(func.count()).select_from(Schedule)).scalar_one(),
    )


def cron_lag(tx: Transaction) -> timedelta:
    """How long the oldest due time has been waiting for its tick."""
    return max(tx.now - (tx.scalar(select(func.min(Schedule.next_at))) or tx.now), timedelta())


def silent_attempts(tx: Transaction, longer_than: timedelta) -> int:
    silent = (Attempt.state == State.RUNNING, Attempt.last_contact_at < tx.now - longer_than)
    return tx.execute(select(func.count()).where(*silent)).scalar_one()


def count_active(tx: Transaction) -> dict[State, int]:
    query = select(Job.state, func.count()).where(Job.state.in_(ACTIVE)).group_by(Job.state)
    return dict.fromkeys(ACTIVE, 0) | dict(tx.execute(query).all())


def count_ended(tx: Transaction, limit: int) -> int:
    ended = select(Job.number).where(Job.state.not_in(ACTIVE)).limit(limit).subquery()
    return tx.execute(select(func.count()).select_from(ended)).scalar_one()


def oldest_queued_at(tx: Transaction) -> datetime | None:
    return tx.scalar(select(func.min(Job.created_at)).where(Job.state == State.QUEUED))


def last_ended(tx: Transaction, limit: int, project: str | None = None) -> list[Job]:
    """Return the jobs that ended last, the latest first.

    No index has a project's jobs in that order. So they are picked from the project's newest jobs
    and from the cluster's last ``ENDINGS_SEARCHED`` to end.
    """
    ended = Job.finished_at.is_not(None)
    latest = select(Job.number, Job.project).where(Job.expired == false(), ended)
    latest = latest.order_by(Job.finished_at.desc())
    if project is None:
        numbers = list(tx.scalars(latest.limit(limit)))
    else:
        window = tx.execute(latest.limit(ENDINGS_SEARCHED))
        numbers = [row.number for row in window if row.project == project][:limit]
        newest = select(Job.number).where(Job.project == project, ended)
        numbers += tx.scalars(newest.order_by(Job.number.desc()).limit(limit))
    found = tx.scalars(select(Job).where(Job.number.in_(numbers)))
    return sorted(found, key=lambda job: (job.finished_at, job.number), reverse=True)[:limit]


def recently_ended(
    tx: Transaction, since: datetime, limit: int
) -> Sequence[tuple[datetime, State, int]]:
    """The end time, state and item count of each job, newest first."""
    query = select(Job.finished_at, Job.state, Job.items).where(
        Job.expired == false(), Job.finished_at >= since
    )
    rows = tx.execute(query.order_by(Job.finished_at.desc()).limit(limit))
    return [(at, state, items) for at, state, items in rows if at]


def queued_by_labels(tx: Transaction) -> list[tuple[list[str], int, datetime]]:
    """For each set of labels, how many queued jobs are ready to start, and since when."""
    is_assigned = exists().where(Attempt.job_number == Job.number, Attempt.state == State.QUEUED)
    query = select(Job.labels, func.count(), func.min(Job.not_before)).group_by(Job.labels)
    ready = query.where(Job.state == State.QUEUED, Job.not_before <= tx.now, ~is_assigned)
    rows = tx.execute(ready.order_by(Job.labels))
    return [(labels.split(",") if labels else [], count, since) for labels, count, since in rows]


def count_active_by_release(tx: Transaction, project: str) -> list[tuple[str | None, State, int]]:
    query = select(Job.release_id, Job.state, func.count()).group_by(Job.release_id, Job.state)
    own = (Job.state.in_(ACTIVE), Unindexed(Job.project) == project, ~Job.is_verification)
    return [(*row,) for row in tx.execute(query.where(*own))]


def waiting_because(tx: Transaction, *causes: str) -> tuple[int, str]:
    """Return how many running jobs wait for one of these causes, and what one of them says."""
    named = or_(*(Attempt.waiting.contains(cause, autoescape=True) for cause in causes))
    query = select(func.count(Attempt.job_number.distinct()), func.min(Attempt.waiting))
    count, example = tx.execute(query.where(Attempt.state == State.RUNNING, named)).one()
    return count, example or ""
