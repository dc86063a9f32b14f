"""Records a tick for every planned time of a schedule, and queues the jobs for them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, partial

from sqlalchemy import ColumnElement, Executable, bindparam, exists, func, select, union_all, update

from crawlplatform.errors import InvalidError
from scheduler.policy import catch_up, documents
from scheduler.policy.catch_up import Outage, TickDecision
from scheduler.policy.states import ACTIVE, Completeness, State, TickState
from scheduler.policy.timing import Trigger
from scheduler.policy.windows import WindowOutcome
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.results import feeds
from scheduler.store.schedules import health_records
from scheduler.store.tables import FeedEntry, Job, Release, Schedule, Tick

BATCH = 500
ROWS_PER_TRANSACTION = 2000
MAX_SCHEDULES = 10_000
UNRUNNABLE = "The schedule cannot run ({})."
SUPERSEDED = "Newer windows fell due before its turn came."
_FIRST_DUE = select(func.min(Schedule.next_at))


@dataclass
class OpenTicks:
    """The pending ticks and the active job of one locked schedule.

    These are read for many schedules at once and then changed in memory, since a thousand schedules
    may fall due in one second.
    """

    schedule: Schedule
    pending: list[Tick] = field(default_factory=list)
    """Oldest first."""
    active_job: str | None = None
    active_is_late: bool = False
    has_later_ticks: bool = False
    """It has a tick at or after ``next_at``, from before the clock was set back."""
    rows: int = 0
    """About how many rows it has cost the transaction."""


def schedules_with_work(tx: Transaction) -> list[str]:
    """The schedules that have a due tick, or a pending tick and no active job."""
    return list(dict.fromkeys(tx.scalars(_with_work(), {"now": tx.now})))


def advance(tx: Transaction, names: Sequence[str], outages: Sequence[Outage] = ()) -> list[str]:
    """Record the schedules' due ticks and queue their jobs, in the order of ``names``.

    Return the names that were left out to keep the transaction short.
    """
    query = select(Schedule).where(Schedule.name.in_(names)).order_by(Schedule.name)
    locked = tx.scalars(query.with_for_update().execution_options(populate_existing=True)).all()
    found = {each.schedule.name: each for each in _load_open_ticks(tx, locked)}
    release_of, rows = cache(partial(releases.get_with_spider, tx)), 0
    for index, name in enumerate(names):
        if rows >= ROWS_PER_TRANSACTION:
            return list(names[index:])
        if open_ticks := found.get(name):
            # Until the last overdue tick is recorded, it is not known which of them should run.
            if _record_due(tx, open_ticks, outages):
                _start_oldest(tx, open_ticks, release_of)
            rows += open_ticks.rows
    return []


def waits_until_due(tx: Transaction, names: Collection[str]) -> dict[str, timedelta]:
    """Return how long it is until each timed schedule's next tick."""
    rows = tx.execute(select(Schedule.name, Schedule.next_at).where(Schedule.name.in_(names)))
    return {name: next_at - tx.now for name, next_at in rows if next_at}


def wait_until_first_due(tx: Transaction) -> timedelta | None:
    first: datetime | None = tx.connection().scalar(_FIRST_DUE)
    return first - tx.now if first else None


def miss_due(tx: Transaction, name: str, cause: str) -> None:
    """Record a batch of an unrunnable schedule's due ticks as missed, and open an alert."""
    if schedule := tx.lock(Schedule, Schedule.name == name):
        with tx.isolated(f"record the ticks of {name}"):
            [open_ticks] = _load_open_ticks(tx, [schedule])
            _record_due(tx, open_ticks)
            _mark_missed(tx, schedule, open_ticks.pending, UNRUNNABLE.format(cause))
        health_records.report_unrunnable(tx, name, UNRUNNABLE.format(cause))


def record_due(tx: Transaction, schedule: Schedule) -> bool:
    """Record a batch of a locked schedule's due ticks, and start none. True if that was all."""
    [open_ticks] = _load_open_ticks(tx, [schedule])
    return _record_due(tx, open_ticks)


def record_all_due(tx: Transaction, schedule: Schedule) -> OpenTicks:
    """Record all of a locked schedule's due ticks, and start none."""
    [open_ticks] = _load_open_ticks(tx, [schedule])
    while not _record_due(tx, open_ticks):
        tx.flush()
    return open_ticks


def drop_pending(tx: Transaction, name: str, why: str) -> None:
    dropped = update(Tick).where(Tick.schedule == name, Tick.state == TickState.PENDING)
    tx.execute(dropped.values(state=TickState.MISSED, message=why))


def latest_time(tx: Transaction, name: str) -> datetime | None:
    return tx.scalar(select(func.max(Tick.planned_at)).where(Tick.schedule == name))


def list_newest(
    tx: Transaction,
    name: str,
    *conditions: ColumnElement[bool],
    since: datetime | None,
    before: datetime | None,
    limit: int,
) -> Sequence[Tick]:
    query = select(Tick).where(Tick.schedule == name, *conditions)
    query = query.order_by(Tick.planned_at.desc()).limit(limit)
    if since:
        query = query.where(Tick.planned_at >= since)
    if before:
        query = query.where(Tick.planned_at < before)
    return tx.scalars(query).all()


def has_outcome(outcome: WindowOutcome) -> ColumnElement[bool]:
    if outcome in (WindowOutcome.COMPLETE, WindowOutcome.PARTIAL):
        return Tick.data == Completeness(outcome)
    if outcome in (WindowOutcome.SKIPPED, WindowOutcome.MISSED, WindowOutcome.PENDING):
        return Unindexed(Tick.state) == TickState(outcome)
    states = ACTIVE if outcome == WindowOutcome.ACTIVE else [State(outcome)]
    return (Tick.data == Completeness.NONE) & Tick.job_state.in_(states)


def list_whole_times(
    tx: Transaction,
    *conditions: ColumnElement[bool],
    since: datetime | None,
    before: datetime | None,
    limit: int,
) -> tuple[Sequence[Tick], bool]:
    """Return the newest ticks, with all that tie with the last, and whether there are more."""
    query = select(Tick).where(*conditions).order_by(Tick.planned_at.desc(), Tick.schedule)
    query = query.where(Tick.planned_at >= since) if since else query
    query = query.where(Tick.planned_at < before) if before else query
    times = query.with_only_columns(Tick.planned_at)
    if (last := tx.scalar(times.offset(limit - 1).limit(1))) is None:
        return tx.scalars(query).all(), False
    has_more = tx.scalar(times.where(Tick.planned_at < last).limit(1)) is not None
    return tx.scalars(query.where(Tick.planned_at >= last)).all(), has_more


def count_by_outcome(
    tx: Transaction,
    since: datetime,
    *,
    after: str = "",
    through: str | None = None,
    among: Sequence[str] | None = None,
) -> list[tuple[str, TickState, State | None, Completeness, int]]:
    """How many ticks each schedule in a range of names has of each kind."""
    kind = (Tick.schedule, Tick.state, Tick.job_state, Tick.data)
    names = [Tick.schedule > after, *([Tick.schedule <= through] if through else [])]
    names += [] if among is None else [Tick.schedule.in_(among)]
    query = select(*kind, func.count()).where(*names, Tick.planned_at >= since).group_by(*kind)
    return [(*row,) for row in tx.execute(query)]


def _load_open_ticks(tx: Transaction, schedules: Sequence[Schedule]) -> list[OpenTicks]:
    found = {schedule.name: OpenTicks(schedule) for schedule in schedules}
    pending = select(Tick).where(Tick.state == TickState.PENDING, Tick.schedule.in_(found))
    for tick in tx.scalars(pending.order_by(Unindexed(Tick.planned_at))):
        found[tick.schedule].pending.append(tick)
    own_tick = (Tick.schedule == Job.schedule) & (Tick.planned_at == Job.planned_at)
    active = select(Job.active_schedule, Job.id, Tick.late).outerjoin(Tick, own_tick)
    for name, job_id, late in tx.execute(active.where(Job.active_schedule.in_(found))):
        open_ticks = found[str(name)]
        open_ticks.active_job, open_ticks.active_is_late = job_id, bool(late)
    later = exists().where(Tick.schedule == Schedule.name, Tick.planned_at >= Schedule.next_at)
    for name in tx.scalars(select(Schedule.name).where(Schedule.name.in_(found), later)):
        found[name].has_later_ticks = True
    return list(found.values())


def _start_oldest(
    tx: Transaction, open_ticks: OpenTicks, release_of: Callable[[str, str], Release]
) -> None:
    if open_ticks.active_job or not open_ticks.pending:
        return
    if open_ticks.schedule.next_at and open_ticks.pending[0].planned_at > tx.now:
        return  # the clock has just been set back, and the tick is about to be deleted
    spec = open_ticks.schedule.spec
    if problem := documents.unsupported(spec):
        miss_due(tx, open_ticks.schedule.name, problem)
    else:
        jobs.submit_for_tick(tx, open_ticks.pending[0], spec.job_spec(), release_of)
        open_ticks.rows += len(spec.tasks) if isinstance(spec.tasks, list) else 0


def _record_due(tx: Transaction, open_ticks: OpenTicks, outages: Sequence[Outage] = ()) -> bool:
    """Record a batch of the due ticks, and return whether that was all of them."""
    schedule = open_ticks.schedule
    if schedule.after:
        return _record_successes(tx, open_ticks, schedule.after)
    if not (schedule.next_at and schedule.next_at <= tx.now):
        return True
    try:
        trigger = schedule.spec.trigger(schedule.name)
    except InvalidError as error:
        # next_at stays, so a scheduler that can read the timing will account for every tick.
        cause = documents.unsupported(schedule.spec) or str(error)
        health_records.report_unrunnable(tx, schedule.name, UNRUNNABLE.format(cause))
        return True
    assert trigger is not None
    decisions: list[TickDecision] = []
    for planned, following in _take_due_windows(tx, open_ticks, trigger).items():
        decision = catch_up.decide(
            planned,
            following,
            tx.now,
            catch_up=schedule.spec.catch_up,
            active_job=open_ticks.active_job,
            behind=open_ticks.active_is_late or bool(open_ticks.pending),
            outages=outages,
        )
        _add(tx, open_ticks, planned, decision)
        decisions.append(decision)
    _drop_superseded(tx, open_ticks)
    for state in (TickState.MISSED, TickState.SKIPPED):
        if lost := [decision for decision in decisions if decision.state == state]:
            health_records.record_gaps(tx, schedule, state, len(lost), lost[-1].message)
    return schedule.next_at > tx.now


def _take_due_windows(
    tx: Transaction, open_ticks: OpenTicks, trigger: Trigger
) -> dict[datetime, datetime]:
    """Move ``next_at`` past a batch of due windows. Return the end of each that has no tick yet."""
    schedule, windows = open_ticks.schedule, dict[datetime, datetime]()
    assert schedule.next_at is not None
    # The clock may be corrected before the time that had been planned, and so land short of it.
    is_far_behind = schedule.rewound_from and trigger.next_after(schedule.next_at) <= tx.now
    reached = trigger.next_after(tx.now) if is_far_behind else tx.now
    if schedule.rewound_from and schedule.rewound_from <= reached:
        # The clock is back where it was. The times before that were never owed, so none is missed.
        resume_at = trigger.next_after(schedule.rewound_from - timedelta(microseconds=1))
        schedule.next_at, schedule.rewound_from = max(schedule.next_at, resume_at), None
    while (planned := schedule.next_at) <= tx.now and len(windows) < BATCH:
        windows[planned] = schedule.next_at = trigger.next_after(planned)
    open_ticks.rows += len(windows)
    if open_ticks.has_later_ticks:
        recorded = select(Tick.planned_at).where(Tick.schedule == schedule.name)
        for planned in tx.scalars(recorded.where(Tick.planned_at.in_(windows))):
            del windows[planned]
    return windows


def _record_successes(tx: Transaction, open_ticks: OpenTicks, followed: str) -> bool:
    """Add a tick for each success of the followed schedule.

    These ticks are never skipped, since there may be no later one to make up for it.
    """
    schedule = open_ticks.schedule
    found, last = (
        feeds.successes_after(tx, followed, schedule.after_position, BATCH),
        latest_time(tx, schedule.name),
    )
    for success in found:
        last = max(success.at, last + timedelta(microseconds=1)) if last else success.at
        _add(tx, open_ticks, last, TickDecision(TickState.PENDING, False, "Waiting for its turn."))
        schedule.after_position = success.position
    open_ticks.rows += len(found)
    _drop_superseded(tx, open_ticks)
    return len(found) < BATCH


def _add(
    tx: Transaction, open_ticks: OpenTicks, planned_at: datetime, decision: TickDecision
) -> None:
    tx.add(tick := Tick(schedule=open_ticks.schedule.name, planned_at=planned_at, **vars(decision)))
    if decision.state == TickState.PENDING:
        open_ticks.pending.append(tick)


def _drop_superseded(tx: Transaction, open_ticks: OpenTicks) -> None:
    keep = catch_up.max_pending(open_ticks.schedule.spec.catch_up)
    superseded, open_ticks.pending = open_ticks.pending[:-keep], open_ticks.pending[-keep:]
    _mark_missed(tx, open_ticks.schedule, superseded, SUPERSEDED)


def _mark_missed(tx: Transaction, schedule: Schedule, ticks: Sequence[Tick], why: str) -> None:
    for tick in ticks:
        tick.state, tick.message = TickState.MISSED, why
    if ticks:
        health_records.record_gaps(tx, schedule, TickState.MISSED, len(ticks), why)


@cache
def _with_work() -> Executable:
    """Built once, since building the query costs more than running it."""
    due = (
        select(Schedule.name).where(Schedule.next_at <= bindparam("now")).order_by(Schedule.next_at)
    )
    busy = exists().where(Job.active_schedule == Tick.schedule)
    free = select(Tick.schedule).where(Tick.state == TickState.PENDING, ~busy).distinct()
    new_success = exists().where(
        FeedEntry.schedule == Schedule.after, FeedEntry.position > Schedule.after_position
    )
    triggered = select(Schedule.name).where(Schedule.after.is_not(None), new_success)
    return union_all(
        *(select(each.limit(MAX_SCHEDULES).subquery()) for each in (due, triggered, free))
    )
