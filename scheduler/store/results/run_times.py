"""The times at which a schedule ran or should have run, read without loading its jobs."""

from datetime import datetime

from sqlalchemy import or_, select

from scheduler.policy.states import ACTIVE, Completeness, TickState
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.results import series
from scheduler.store.tables import Job, Tick


def newest(tx: Transaction, schedule: str, since: datetime | None, limit: int) -> list[datetime]:
    """Return the times of the last jobs that have ended and windows without a job, oldest first."""
    jobs = select(Job.as_of).where(
        Job.series == series.for_schedule(schedule),
        Unindexed(Job.state).not_in(ACTIVE),
        ~Job.is_verification,
        *series.within(since, None),
    )
    # A tick outlives its job, which retention may have removed.
    empty = select(Tick.planned_at).where(
        Tick.schedule == schedule,
        Tick.data == Completeness.NONE,
        Unindexed(Tick.state) != TickState.PENDING,
        or_(Tick.job_state.is_(None), Tick.job_state.not_in(ACTIVE)),
        *([Tick.planned_at >= since] if since else []),
    )
    times = {
        *tx.scalars(jobs.distinct().order_by(Job.as_of.desc()).limit(limit)),
        *tx.scalars(empty.order_by(Tick.planned_at.desc()).limit(limit)),
    }
    return sorted(times)[-limit:]
