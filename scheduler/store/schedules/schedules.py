"""Schedules as users create, change and remove them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from heapq import nsmallest
from typing import NamedTuple, Self

from sqlalchemy import select

from crawlplatform.errors import NotFoundError
from scheduler.policy import chains
from scheduler.policy.specs import ScheduleSpec
from scheduler.store import batches
from scheduler.store.auth import secrets
from scheduler.store.cluster import replicas
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.results import feeds
from scheduler.store.schedules import health_records, search, ticks
from scheduler.store.tables import Project, Release, Schedule, Secret, TaskList
from scheduler.store.tasks import task_lists

PAUSED = "The schedule was paused before its turn came."
REMOVED = "The schedule was removed before its turn came."


class Needs(NamedTuple):
    """The names of what some specs need from the cluster in order to run."""

    projects: set[str]
    secrets: set[str]
    lists: set[str]

    @classmethod
    def of(cls, specs: Collection[ScheduleSpec]) -> Self:
        return cls(
            projects={spec.project for spec in specs},
            secrets={name for spec in specs for name in (*spec.secrets, *spec.channels)},
            lists={spec.tasks for spec in specs if isinstance(spec.tasks, str)},
        )

    def available(self, tx: Transaction) -> object:
        """Return a value that stays equal for as long as the cluster has the same of them."""
        queries = (
            select(Project.name, Project.release_id).where(Project.name.in_(self.projects)),
            select(Secret.project, Secret.name).where(Secret.name.in_(self.secrets)),
            select(TaskList.name).where(TaskList.name.in_(self.lists)),
        )
        return [set(tx.execute(query)) for query in queries]


def get(tx: Transaction, name: str, *, lock: bool = False) -> Schedule:
    schedule = (tx.lock if lock else tx.find)(Schedule, Schedule.name == name)
    if schedule is None:
        raise NotFoundError(f"there is no schedule {name!r}; `crawlctl schedules` lists them")
    return schedule


def list_by_name(
    tx: Transaction,
    *,
    after: str = "",
    limit: int | None = None,
    among: Collection[str] | None = None,
) -> Sequence[Schedule]:
    query = select(Schedule).where(Schedule.name > after).order_by(Schedule.name)
    if among is not None:
        query = query.where(Schedule.name.in_(among))
    return tx.scalars(query.limit(limit)).all()


def stored_json(tx: Transaction) -> dict[str, str]:
    """Every schedule's spec, not yet parsed."""
    return dict(tx.execute(select(Schedule.name, search.SPEC_JSON)).all())


def require_runnable(
    tx: Transaction, spec: ScheduleSpec, release_of: Callable[[str], Release]
) -> None:
    """Check a spec. If this comes to rely on another table, add that to ``Needs``."""
    spec.unspread_trigger()
    replicas.require_readable(tx, spec)
    releases.require_spider(release := release_of(spec.project), spec.spider)
    jobs.require_runnable(tx, spec, release)
    secrets.require_channels(tx, spec)
    if isinstance(spec.tasks, str):
        task_lists.require(tx, spec.tasks)


def resolve(tx: Transaction, name: str, spec: ScheduleSpec) -> ScheduleSpec:
    """Check a spec, and return it as it would be stored."""
    require_runnable(tx, spec, partial(releases.get_for_spec, tx))
    if spec.tasks:
        task_lists.for_job(tx, spec.tasks)
    current = tx.lock(Schedule, Schedule.name == name)
    return keeping_pause(spec, current.spec if current else None)


def keeping_pause(spec: ScheduleSpec, old: ScheduleSpec | None) -> ScheduleSpec:
    if spec.paused is not None:
        return spec
    return spec.model_copy(update={"paused": bool(old and old.paused)})


def record_due_ticks(db: Database, names: Collection[str]) -> datetime:
    """Record the ticks that are due, and return the time up to which that is done.

    Call this before ``save`` or ``remove``, which would otherwise record the ticks of a long outage
    in one transaction.
    """
    with db.read() as tx:
        now, due = tx.now, {name for name in ticks.schedules_with_work(tx) if name in names}
    while due:
        with db.write() as tx:
            for name in nsmallest(batches.JOBS_PER_BATCH, due):
                schedule = tx.lock(Schedule, Schedule.name == name)
                if schedule and not ticks.record_due(tx, schedule):
                    break
                due.remove(name)
        batches.pause()
    return now


def warnings_for(tx: Transaction, spec: ScheduleSpec) -> list[str]:
    """Say what of a spec would not work on the active release."""
    with suppress(NotFoundError):
        if spec.spider not in (release := releases.get(tx, spec.project)).spiders:
            return [f"It cannot run: version {release.version} has no spider {spec.spider}."]
        return jobs.warnings_for(spec, release)
    return []


def save(tx: Transaction, name: str, spec: ScheduleSpec) -> Schedule:
    """Store a spec that ``resolve`` returned."""
    if schedule := tx.lock(Schedule, Schedule.name == name):
        # First record the ticks that are due under the old timing, or they would be lost.
        ticks.record_all_due(tx, schedule)
    else:
        schedule = Schedule(name=name)
    schedule.spec, trigger = spec, None if spec.paused else spec.trigger(name)
    schedule.next_at = trigger.next_after(tx.now) if trigger else None
    if (followed := None if spec.paused else spec.after) != schedule.after:
        schedule.after, schedule.after_position = followed, feeds.last_position(tx, followed or "")
    tx.add(schedule)
    if spec.paused:
        ticks.drop_pending(tx, name, PAUSED)
    health_records.record_spec(tx, name, spec)
    return schedule


def set_paused(tx: Transaction, name: str, *, paused: bool) -> Schedule:
    spec = get(tx, name, lock=True).spec
    return save(tx, name, spec.model_copy(update={"paused": paused}))


def remove(tx: Transaction, name: str) -> None:
    """Remove a schedule. Its jobs, items and ticks stay, and an active job keeps running."""
    schedule = get(tx, name, lock=True)
    ticks.record_all_due(tx, schedule)
    ticks.drop_pending(tx, name, REMOVED)
    tx.delete(schedule)
    health_records.remove(tx, name)


def check_chains(tx: Transaction) -> None:
    """Check that each ``after`` leads to a timed schedule. Call it after the last change."""
    follows = search.followers(tx)
    followed = select(Schedule.name).where(Schedule.name.in_(set(follows.values())))
    chains.check_chains(dict.fromkeys(tx.scalars(followed)) | follows)
