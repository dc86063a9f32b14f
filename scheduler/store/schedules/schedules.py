"""Schedules as users create, change and remove them."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select

from crawlplatform.errors import InvalidError, NotFoundError
from scheduler.policy.specs import ScheduleSpec
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.results import feeds
from scheduler.store.schedules import health_records, ticks
from scheduler.store.tables import Schedule
from scheduler.store.tasks import task_lists


def get(tx: Transaction, name: str, *, lock: bool = False) -> Schedule:
    schedule = (tx.lock if lock else tx.find)(Schedule, Schedule.name == name)
    if schedule is None:
        raise NotFoundError(f"there is no schedule {name!r}; `crawlctl schedules` lists them")
    return schedule


def list_by_name(
    tx: Transaction, *, after: str = "", limit: int | None = None
) -> Sequence[Schedule]:
    query = select(Schedule).where(Schedule.name > after).order_by(Schedule.name)
    return tx.scalars(query.limit(limit)).all()


def resolve(tx: Transaction, name: str, spec: ScheduleSpec) -> ScheduleSpec:
    """Check a spec, and return it as it would be stored."""
    spec.trigger()
    replicas.require_readable(tx, spec)
    jobs.require_runnable(tx, spec, releases.get_with_spider(tx, spec.project, spec.spider))
    if spec.tasks:
        task_lists.for_job(tx, spec.tasks)
    if spec.paused is not None:
        return spec
    current = tx.lock(Schedule, Schedule.name == name)
    return spec.model_copy(update={"paused": bool(current and current.spec.paused)})


def warnings_for(tx: Transaction, spec: ScheduleSpec) -> list[str]:
    """Return a sentence for each setting that would have no effect on the active release."""
    with suppress(NotFoundError):
        return jobs.warnings_for(spec, releases.get(tx, spec.project)) if spec.settings else []
    return []


def save(tx: Transaction, name: str, spec: ScheduleSpec) -> Schedule:
    """Store a spec that ``resolve`` returned."""
    if schedule := tx.lock(Schedule, Schedule.name == name):
        # First record the ticks that are due under the old timing, or they would be lost.
        ticks.record_all_due(tx, schedule)
    else:
        schedule = Schedule(name=name)
    # Later than any tick there is, even if the database's clock has been set back.
    after = max(tx.now, ticks.latest_time(tx, name) or tx.now)
    schedule.spec, trigger = spec, None if spec.paused else spec.trigger()
    schedule.next_at = trigger.next_after(after) if trigger else None
    if (followed := None if spec.paused else spec.after) != schedule.after:
        schedule.after, schedule.after_position = followed, feeds.last_position(tx, followed or "")
    tx.add(schedule)
    if spec.paused:
        ticks.drop_pending(tx, name, "The schedule was paused before its turn came.")
    health_records.record_spec(tx, name, spec)
    return schedule


def set_paused(tx: Transaction, name: str, *, paused: bool) -> Schedule:
    spec = get(tx, name, lock=True).spec
    return save(tx, name, spec.model_copy(update={"paused": paused}))


def remove(tx: Transaction, name: str) -> None:
    """Remove a schedule. Its jobs, items and ticks stay, and an active job keeps running."""
    schedule = get(tx, name, lock=True)
    ticks.record_all_due(tx, schedule)
    ticks.drop_pending(tx, name, "The schedule was removed before its turn came.")
    tx.delete(schedule)
    health_records.remove(tx, name)


def check_chains(tx: Transaction) -> None:
    """Check that each ``after`` leads to a timed schedule. Call it after the last change."""
    follows: dict[str, str | None] = dict.fromkeys(tx.scalars(select(Schedule.name)))
    untimed = tx.scalars(select(Schedule).where(Schedule.next_at.is_(None)))
    follows |= {schedule.name: schedule.spec.after for schedule in untimed}
    for name in follows:
        chain = [name]
        while followed := follows[chain[-1]]:
            if followed not in follows:
                raise InvalidError(
                    f"after: {chain[-1]} would follow {followed}, which would not exist"
                )
            if followed in chain:
                raise InvalidError(f"after: {' after '.join([*chain, followed])} is a circle")
            chain.append(followed)
