"""Records a tick for every planned time of a schedule, and queues the jobs for them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, partial

from sqlalchemy import Executable, bindparam, exists, func, select, union_all, update

from crawlplatform.errors import InvalidError
from scheduler.policy import catch_up, documents
from scheduler.policy.catch_up import TickDecision
from scheduler.policy.states import Completeness, State, TickState
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.results import feeds
from scheduler.store.schedules import health_records
from scheduler.store.tables import FeedEntry, Job, Schedule, Tick

BATCH = 500
MAX_SCHEDULES = 10_000
UNRUNNABLE = "The schedule cannot run ({})."
SUPERSEDED = "Newer windows fell due before its turn came."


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


def schedules_with_work(tx: Transaction) -> list[str]:
    """The schedules that have a due tick, or a pending tick and no active job."""
    return list(dict.fromkeys(tx.scalars(_with_work(), {"now": tx.now})))


def advance(tx: Transaction, names: Collection[str]) -> None:
    query = select(Schedule).where(Schedule.name.in_(names)).order_by(Schedule.name)
    locked = tx.scalars(query.with_for_update().execution_options(populate_existing=True)).all()
    release_of = cache(partial(releases.get_with_spider, tx))
    for open_ticks in _load_open_ticks(tx, locked):
        # Until the last overdue tick is recorded, it is not known which of them should run.
        if not (_record_due(tx, open_ticks) and open_ticks.pending) or open_ticks.active_job:
            continue
        spec = open_ticks.schedule.spec
        if problem := documents.unsupported(spec):
            miss_due(tx, open_ticks.schedule.name, problem)
        else:
            jobs.submit_for_tick(tx, open_ticks.pending[0], spec.job_spec(), release_of)


def miss_due(tx: Transaction, name: str, cause: str) -> None:
    """Record the due ticks of a schedule that cannot be run as missed, and open an alert."""
    if schedule := tx.lock(Schedule, Schedule.name == name):
        with tx.isolated(f"record the ticks of {name}"):
            _mark_missed(
                tx, schedule, record_all_due(tx, schedule).pending, UNRUNNABLE.format(cause)
            )
        health_records.report_unrunnable(tx, name, UNRUNNABLE.format(cause))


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
    tx: Transaction, name: str, *, since: datetime | None, before: datetime | None, limit: int
) -> Sequence[Tick]:
    query = select(Tick).where(Tick.schedule == name).order_by(Tick.planned_at.desc()).limit(limit)
    if since:
        query = query.where(Tick.planned_at >= since)
    if before:
        query = query.where(Tick.planned_at < before)
    return tx.scalars(query).all()


def count_by_outcome(
    tx: Transaction, since: datetime, *, after: str = "", through: str | None = None
) -> list[tuple[str, TickState, State | None, Completeness, int]]:
    """How many ticks each schedule in a range of names has of each kind."""
    kind = (Tick.schedule, Tick.state, Tick.job_state, Tick.data)
    names = [Tick.schedule > after, *([Tick.schedule <= through] if through else [])]
    query = select(*kind, func.count()).where(*names, Tick.planned_at >= since).group_by(*kind)
    return [(*row,) for row in tx.execute(query)]


def _load_open_ticks(tx: Transaction, schedules: Sequence[Schedule]) -> list[OpenTicks]:
    found = {schedule.name: OpenTicks(schedule) for schedule in schedules}
    pending = select(Tick).where(Tick.state == TickState.PENDING, Tick.schedule.in_(found))
    for tick in tx.scalars(pending.order_by(Tick.planned_at)):
        found[tick.schedule].pending.append(tick)
    own_tick = (Tick.schedule == Job.schedule) & (Tick.planned_at == Job.planned_at)
    active = select(Job.active_schedule, Job.id, Tick.late).outerjoin(Tick, own_tick)
    for name, job_id, late in tx.execute(active.where(Job.active_schedule.in_(found))):
        open_ticks = found[str(name)]
        open_ticks.active_job, open_ticks.active_is_late = job_id, bool(late)
    return list(found.values())


def _record_due(tx: Transaction, open_ticks: OpenTicks) -> bool:
    """Record a batch of the due ticks, and return whether that was all of them."""
    schedule = open_ticks.schedule
    if schedule.after:
        return _record_successes(tx, open_ticks, schedule.after)
    if not (schedule.next_at and schedule.next_at <= tx.now):
        return True
    try:
        trigger = schedule.spec.trigger()
    except InvalidError as error:
        # next_at stays, so a scheduler that can read the timing will account for every tick.
        cause = documents.unsupported(schedule.spec) or str(error)
        health_records.report_unrunnable(tx, schedule.name, UNRUNNABLE.format(cause))
        return True
    assert trigger is not None
    decisions: list[TickDecision] = []
    while schedule.next_at <= tx.now and len(decisions) < BATCH:
        planned, schedule.next_at = schedule.next_at, trigger.next_after(schedule.next_at)
        decision = catch_up.decide(
            planned,
            schedule.next_at,
            tx.now,
            catch_up=schedule.spec.catch_up,
            active_job=open_ticks.active_job,
            behind=open_ticks.active_is_late or bool(open_ticks.pending),
        )
        _add(tx, open_ticks, planned, decision)
        decisions.append(decision)
    _drop_superseded(tx, open_ticks)
    for state in (TickState.MISSED, TickState.SKIPPED):
        if lost := [decision for decision in decisions if decision.state == state]:
            health_records.record_gaps(tx, schedule, state, len(lost), lost[-1].message)
    return schedule.next_at > tx.now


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
