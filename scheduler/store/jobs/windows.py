"""Makes the items of a job that has ended the data of its window: in its tick, and in the feed."""

from sqlalchemy import select

from scheduler.policy.states import Completeness, TickState
from scheduler.policy.units import show_count
from scheduler.store.database import Transaction
from scheduler.store.results import feeds, series
from scheduler.store.tables import Job, Tick

KEEPS_EARLIER_DATA = (
    "Its items are not the schedule's data, because its window already has the complete data of "
    "job {}, which was fetched earlier."
)


def record_fetch_time(tx: Transaction, job: Job) -> None:
    """Note when a job fetched its pages, if that was not in its window."""
    if job.replay_of or not (job.started_at and (job.planned_at or job.tasks_of)):
        return
    next_tick = (Tick.schedule == job.schedule, Tick.planned_at > job.as_of)
    if job.is_rerun or tx.find(Tick, *next_tick, Tick.planned_at <= job.started_at):
        job.fetched_at = job.started_at


def publish(tx: Transaction, job: Job) -> None:
    """Show a job in its tick and, if it has data for its window, add that to the feed."""
    if job.schedule is None:
        return
    tick = _lock_tick(tx, job)  # first, so that two jobs of one window are published in turn
    if job.data != Completeness.NONE and (earlier := _fetched_earlier(tx, job)):
        job.window_data = Completeness.NONE
        job.message += " " + KEEPS_EARLIER_DATA.format(earlier.id)
    if tick:
        _update(tx, tick, job)
    if job.data != Completeness.NONE:
        feeds.append(tx, series.parts(tx, job), job.schedule)


def show_queued(tx: Transaction, job: Job) -> None:
    if tick := _lock_tick(tx, job):
        _update(tx, tick, job)


def copy_to_tick(tick: Tick, job: Job) -> None:
    tick.state, tick.job_id, tick.job_state = TickState.RUN, job.id, job.state
    tick.message = "Its job is still active." if job.state.active else job.message


def with_complete_data(tx: Transaction, job: Job) -> list[Job]:
    """Return the jobs of this job's window that have complete data for it."""
    query = select(Job).where(Job.series == job.series, Job.as_of == job.as_of)
    found = tx.scalars(query.where(~Job.is_verification).order_by(Job.number))
    return [each for each in found if each.has_complete_data]


def _fetched_earlier(tx: Transaction, job: Job) -> Job | None:
    if job.fetched_at is None:
        return None
    complete = with_complete_data(tx, job)
    return next((j for j in complete if (j.fetched_at or j.as_of) < job.fetched_at), None)


def _lock_tick(tx: Transaction, job: Job) -> Tick | None:
    if job.planned_at is None:
        return None
    return tx.lock(Tick, Tick.schedule == job.schedule, Tick.planned_at == job.planned_at)


def _update(tx: Transaction, tick: Tick, job: Job) -> None:
    """A tick shows its best job that has data or, while it has none, its newest job."""
    if job.data == Completeness.NONE:
        if tick.data == Completeness.NONE:
            copy_to_tick(tick, job)
        return
    current = tx.find(Job, Job.id == tick.job_id) if tick.data != Completeness.NONE else None
    current_rank = (tick.data == Completeness.COMPLETE, current.number if current else 0)
    if current_rank > (job.has_complete_data, job.number):
        return
    copy_to_tick(tick, job)
    _, *retries = parts = series.parts(tx, job)
    tick.data = Completeness.COMPLETE if job.has_complete_data else Completeness.PARTIAL
    tick.items, tick.fetched_at = sum(each.items for each in parts), job.fetched_at
    if retries:
        tick.message += f" A retry has recovered {show_count(series.recovered(retries), 'task')}."
