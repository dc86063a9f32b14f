"""Makes the items of a job that has ended the data of its window: in its tick, and in the feed.

``series`` ranks a window's jobs. This module first rules out a job that must not take the window,
however it ranks.
"""

from collections.abc import Sequence
from datetime import datetime

from scheduler.policy.states import Completeness, TickState
from scheduler.policy.units import show_count
from scheduler.store.database import Transaction
from scheduler.store.results import comparisons, feeds, series
from scheduler.store.tables import Job, Tick

LEFT_OUT = "Its items stay out of the schedule's data, because {}."


def record_fetch_time(tx: Transaction, job: Job) -> None:
    """Note when a job fetched its pages, if that was not in its window."""
    if job.replay_of or not (job.started_at and (job.planned_at or job.tasks_of)):
        return
    next_tick = (Tick.schedule == job.schedule, Tick.planned_at > job.as_of)
    if job.is_rerun or tx.find(Tick, *next_tick, Tick.planned_at <= job.started_at):
        job.fetched_at = job.started_at


def publish(tx: Transaction, job: Job) -> None:
    """Show a job in its tick and, if it has become its window's data, feed and compare it."""
    if job.schedule is None:
        return
    tick = _lock_tick(tx, job)  # first, so that two jobs of one window are published in turn
    if job.data != Completeness.NONE and (why := _why_left_out(tx, job)):
        job.window_data = Completeness.NONE
        job.message += " " + LEFT_OUT.format(why)
    if job.data == Completeness.NONE:
        _show_unless_filled(tick, job)
        return
    feeds.append(tx, parts := series.parts(tx, job), job.schedule)
    comparisons.add(tx, job)
    if tick:
        _fill(tick, parts)


def show_queued(tx: Transaction, job: Job) -> None:
    _show_unless_filled(_lock_tick(tx, job), job)


def copy_to_tick(tick: Tick, job: Job) -> None:
    tick.state, tick.job_id, tick.job_state = TickState.RUN, job.id, job.state
    tick.repair_id = job.repair_id
    tick.message = "Its job is still active." if job.state.active else job.message


def last_fetch(parts: Sequence[Job]) -> datetime | None:
    """Return when the last of these jobs fetched its pages, unless all did so in their window."""
    return max(filter(None, (each.fetched_at for each in parts)), default=None)


def _why_left_out(tx: Transaction, job: Job) -> str:
    if (current := series.best_of_window(tx, job, Job.number != job.number)) is None:
        return ""
    old, new = series.parts(tx, current), series.parts(tx, job)
    is_later = (last_fetch(new) or job.as_of) > (last_fetch(old) or job.as_of)
    if current.has_complete_data and (is_later or not series.outranks(job, current)):
        return f"its window already has the complete data of job {current.id}"
    # A replay may rightly have fewer items than its original, but not by lacking recovered tasks.
    has_fewer = sum(each.items for each in new) < sum(each.items for each in old)
    loses_data = has_fewer and job.data == Completeness.PARTIAL and (is_later or len(old) > 1)
    if loses_data or not series.outranks(job, current):
        return f"its window has the {'fuller' if has_fewer else 'newer'} data of job {current.id}"
    return ""


def _lock_tick(tx: Transaction, job: Job) -> Tick | None:
    if job.planned_at is None:
        return None
    return tx.lock(Tick, Tick.schedule == job.schedule, Tick.planned_at == job.planned_at)


def _show_unless_filled(tick: Tick | None, job: Job) -> None:
    """While a window has no data, its tick shows its newest job."""
    if tick and tick.data == Completeness.NONE:
        copy_to_tick(tick, job)


def _fill(tick: Tick, parts: Sequence[Job]) -> None:
    job, *retries = parts
    copy_to_tick(tick, job)
    tick.data = Completeness.COMPLETE if job.has_complete_data else Completeness.PARTIAL
    tick.items, tick.fetched_at = sum(each.items for each in parts), last_fetch(parts)
    if retries:
        tick.message += f" A retry has recovered {show_count(series.recovered(retries), 'task')}."
