"""Changes thousands of schedules at once, in one transaction that stays short.

The new rows are worked out beforehand, and stored in ``staged_schedules`` over many transactions,
where nothing else reads them. ``commit`` then moves them into place with a dozen statements,
however many there are. The effect is that of ``schedules.save`` or ``schedules.remove`` on each.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Text,
    case,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    type_coerce,
    update,
)
from sqlalchemy.orm import InstrumentedAttribute

from crawlplatform.errors import UnavailableError
from scheduler.policy import documents
from scheduler.policy.alerts import SCHEDULE_KINDS
from scheduler.policy.schedule_health import ScheduleHealth
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import TickState
from scheduler.policy.timing import Trigger
from scheduler.store import batches
from scheduler.store.alerts import alerts
from scheduler.store.database import Database, Transaction
from scheduler.store.schedules import health_records, schedules
from scheduler.store.schedules.search import SPEC_JSON
from scheduler.store.tables import Alert, FeedEntry, Schedule, ScheduleHealthRow, Tick
from scheduler.store.tables import StagedSchedule as Staged

SCHEDULES_PER_BATCH = 500
RECORDS_PER_BATCH = 100
# Staged rows of this age were left by a scheduler that died.
ABANDONED_AFTER = timedelta(hours=1)
RECORD_JSON = type_coerce(ScheduleHealthRow.record, Text)


class ScheduleChange(NamedTuple):
    name: str
    stored: str
    """The JSON that ``old`` was read from, or "" for a new schedule."""
    old: ScheduleSpec | None
    new: ScheduleSpec | None

    @property
    def is_retimed(self) -> bool:
        if self.old is None or self.new is None or documents.unknown_keys(self.old):
            return True
        return _timing(self.old) != _timing(self.new)

    @property
    def affects_chains(self) -> bool:
        return self.new is None or self.new.after != (self.old and self.old.after)


@dataclass
class StagedChanges:
    id: str
    since: datetime
    """The ticks that were due at this time have been recorded, under the old timings."""
    count: int
    triggers: list[Trigger] = field(default_factory=list)
    """By ``StagedSchedule.timing``."""


@contextmanager
def stage(db: Database, changes: Sequence[ScheduleChange]) -> Iterator[StagedChanges]:
    """Stage the changes, for a ``commit`` inside the block."""
    retimed = {each.name for each in changes if each.old and each.is_retimed}
    since = schedules.record_due_ticks(db, retimed)
    result = StagedChanges(_id_prefix(since) + secrets.token_hex(8), since, len(changes))
    try:
        _insert_rows(db, result, changes)
        yield result
    finally:
        with suppress(UnavailableError):  # then the retention loop does it
            batches.repeat(db, partial(_clean_up, apply_id=result.id))


def commit(tx: Transaction, staged: StagedChanges) -> bool:
    """Make all of the changes. If one of the schedules has changed meanwhile, make none."""
    own = Staged.apply_id == staged.id
    locked = select(Schedule.name).where(_among(Schedule.name, own)).order_by(Schedule.name)
    tx.execute(select(func.count()).select_from(locked.with_for_update().subquery()))
    current = select(SPEC_JSON).where(Schedule.name == Staged.name).scalar_subquery()
    unchanged = select(func.count()).where(own, Staged.old_spec == func.coalesce(current, ""))
    if tx.scalar(unchanged) != staged.count:
        return False
    _skip_elapsed_times(tx, staged)
    _write_schedules(tx, staged)
    _drop_pending_ticks(tx, own)
    _write_health(tx, own)
    return True


def clean_up_abandoned(tx: Transaction) -> bool:
    old = select(Staged.apply_id).where(Staged.apply_id < _id_prefix(tx.now - ABANDONED_AFTER))
    apply_id = tx.scalar(old.limit(1))
    return apply_id is not None and _clean_up(tx, apply_id)


def _insert_rows(db: Database, staged: StagedChanges, changes: Sequence[ScheduleChange]) -> None:
    numbers: dict[object, int] = {}

    def timing_of(name: str, spec: ScheduleSpec | None) -> int | None:
        if spec is None or spec.paused or (trigger := spec.trigger(name)) is None:
            return None
        if (timing := (_timing(spec), spec.offset(name))) not in numbers:
            numbers[timing] = len(staged.triggers)
            staged.triggers.append(trigger)
        return numbers[timing]

    for batch in batches.split(changes, SCHEDULES_PER_BATCH):
        with db.read() as tx:
            now, own = tx.now, ScheduleHealthRow.schedule.in_([each.name for each in batch])
            query = select(ScheduleHealthRow.schedule, RECORD_JSON).where(own)
            records = dict(tx.execute(query).all())
        rows = []
        for each in batch:
            timing = timing_of(each.name, each.new) if each.is_retimed else None
            next_at = None if timing is None else staged.triggers[timing].next_after(now)
            place = {"apply_id": staged.id, "timing": timing, "next_at": next_at}
            rows.append(place | _columns(each) | _health_columns(each, records.get(each.name), now))
        with db.write() as tx:
            tx.connection().execute(insert(Staged), rows)


def _clean_up(tx: Transaction, apply_id: str) -> bool:
    """Delete a batch of staged rows, committed or not. Repeat this until it returns False.

    First this updates the health records that ``commit`` had to leave out, from their schedules as
    they are now.
    """
    own = Staged.apply_id == apply_id
    batch = batches.first_rows(tx, Staged.name, own)
    current = select(RECORD_JSON).where(ScheduleHealthRow.schedule == Staged.name)
    affects_health = Staged.spec.is_(None) | Staged.record.is_not(None)
    is_outdated = (Staged.record != current.scalar_subquery()) | (affects_health & _HAS_ALERT)
    query = select(Staged.name).where(*batch, is_outdated).order_by(Staged.name)
    if names := tx.scalars(query.limit(RECORDS_PER_BATCH)).all():
        batch = [own, Staged.name <= names[-1]]
    locked = select(Schedule.name, Schedule.spec).where(Schedule.name.in_(names))
    specs = dict(tx.execute(locked.order_by(Schedule.name).with_for_update()).all())
    for name in names:
        if spec := specs.get(name):
            health_records.record_spec(tx, name, spec)
        else:
            health_records.remove(tx, name)
    return tx.connection().execute(delete(Staged).where(*batch)).rowcount > 0


def _id_prefix(moment: datetime) -> str:
    return f"{moment:%Y%m%d%H%M%S}"


def _timing(spec: ScheduleSpec) -> tuple[object, ...]:
    return spec.cron, spec.every, spec.timezone, spec.spread, spec.after, bool(spec.paused)


def _columns(change: ScheduleChange) -> dict[str, Any]:
    new = change.new
    return {
        "name": change.name,
        "old_spec": change.stored,
        "spec": new and documents.dump(new),
        "is_retimed": change.is_retimed,
        "after": new.after if new and not new.paused else None,
    }


def _health_columns(change: ScheduleChange, stored: str | None, now: datetime) -> dict[str, Any]:
    old, new = change.old, change.new
    is_same = stored and old and new and (old.paused, old.freshness) == (new.paused, new.freshness)
    if new is None or is_same:
        return dict.fromkeys(("old_record", "record", "stale_at"))
    record = documents.load(ScheduleHealth, stored) if stored else ScheduleHealth()
    record = record.watching(now, paused=bool(new.paused))
    stale_at = record.stale_at(new.freshness)
    return {"old_record": stored, "record": documents.dump(record), "stale_at": stale_at}


def _skip_elapsed_times(tx: Transaction, staged: StagedChanges) -> None:
    """A new timing starts at the commit. Staging takes a while, so its first time may be past."""
    elapsed = (Staged.apply_id == staged.id, Staged.next_at <= tx.now)
    times = {
        number: literal(staged.triggers[number].next_after(tx.now), Staged.next_at.type)
        for number in tx.scalars(select(Staged.timing).where(*elapsed).distinct())
        if number is not None
    }
    if times:
        statement = update(Staged).where(*elapsed).values(next_at=case(times, value=Staged.timing))
        tx.connection().execute(statement)


def _write_schedules(tx: Transaction, staged: StagedChanges) -> None:
    own, execute = Staged.apply_id == staged.id, tx.connection().execute

    def new(column: InstrumentedAttribute[Any]) -> ColumnElement[Any]:
        query = select(column).where(own, Staged.name == Schedule.name)
        return query.correlate(Schedule).scalar_subquery()

    def last_success(followed: ColumnElement[Any] | InstrumentedAttribute[Any]) -> Any:
        query = select(func.coalesce(func.max(FeedEntry.position), 0))
        return query.where(FeedEntry.schedule == followed).scalar_subquery()

    execute(delete(Schedule).where(_among(Schedule.name, own, Staged.spec.is_(None))))
    changed = (own, Staged.old_spec != "")
    respecified = _among(Schedule.name, *changed, ~Staged.is_retimed)
    execute(update(Schedule).where(respecified).values(spec=new(Staged.spec)))
    # A tick that has just fallen due stays due. The cron loop goes on from it, with the new timing.
    is_due = Schedule.next_at.between(staged.since, tx.now)
    follows_same = Schedule.after == new(Staged.after)
    execute(
        update(Schedule)
        .where(_among(Schedule.name, *changed, Staged.is_retimed.is_(True)))
        .ordered_values(  # on MySQL, each assignment sees the ones before it
            (Schedule.spec, new(Staged.spec)),
            (
                Schedule.next_at,
                case(
                    (is_due & new(Staged.next_at).is_not(None), Schedule.next_at),
                    else_=new(Staged.next_at),
                ),
            ),
            (
                Schedule.after_position,
                case(
                    (follows_same, Schedule.after_position), else_=last_success(new(Staged.after))
                ),
            ),
            (Schedule.after, new(Staged.after)),
        )
    )
    added = select(
        Staged.name, Staged.spec, Staged.next_at, Staged.after, last_success(Staged.after)
    ).where(own, Staged.old_spec == "")
    columns = (Schedule.name, Schedule.spec, Schedule.next_at, Schedule.after)
    execute(insert(Schedule).from_select([*columns, Schedule.after_position], added))


def _drop_pending_ticks(tx: Transaction, own: ColumnElement[bool]) -> None:
    stopped = (own, Staged.is_retimed.is_(True), Staged.next_at.is_(None), Staged.after.is_(None))
    for why, condition in (
        (schedules.PAUSED, Staged.spec.is_not(None)),
        (schedules.REMOVED, Staged.spec.is_(None)),
    ):
        pending = (Tick.state == TickState.PENDING, _among(Tick.schedule, *stopped, condition))
        missed = update(Tick).where(*pending).values(state=TickState.MISSED, message=why)
        tx.connection().execute(missed)


def _write_health(tx: Transaction, own: ColumnElement[bool]) -> None:
    """Leave out a record that a job has changed since it was staged, or that has an open alert."""
    name, execute = ScheduleHealthRow.schedule, tx.connection().execute

    def new(column: InstrumentedAttribute[Any]) -> ColumnElement[Any]:
        return select(column).where(own, Staged.name == name).scalar_subquery()

    execute(delete(ScheduleHealthRow).where(_among(name, own, Staged.spec.is_(None))))
    staged = (own, Staged.record.is_not(None))
    execute(
        update(ScheduleHealthRow)
        .where(_among(name, *staged, ~_HAS_ALERT), new(Staged.old_record) == RECORD_JSON)
        .values(record=new(Staged.record), stale_at=new(Staged.stale_at))
    )
    added = select(Staged.name, Staged.record, literal(0), Staged.stale_at).where(
        *staged, Staged.old_record.is_(None), ~exists().where(name == Staged.name)
    )
    columns = ["schedule", "record", "failures", "stale_at"]
    execute(insert(ScheduleHealthRow).from_select(columns, added))


def _among(
    name: InstrumentedAttribute[str], *conditions: ColumnElement[bool]
) -> ColumnElement[bool]:
    return name.in_(select(Staged.name).where(*conditions))


_HAS_ALERT = Staged.name.in_(
    select(Alert.subject).where(alerts.IS_OPEN, Alert.kind.in_(SCHEDULE_KINDS))
)
