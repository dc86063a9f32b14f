"""Acts on all of the schedules that a glob matches.

Each schedule has its own transactions, so one that is refused holds up no other, and a call that
is interrupted leaves some done.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from crawlplatform.protocol import Role
from scheduler.policy import chains
from scheduler.services import jobs, replays, schedules
from scheduler.services.job_views import JobView
from scheduler.services.replays import ScheduleReplay
from scheduler.services.reruns import WhichSpec
from scheduler.services.schedules import ScheduleView
from scheduler.services.views import Page
from scheduler.store import batches
from scheduler.store.database import Database
from scheduler.store.schedules import globs, search

T = TypeVar("T")

MAX_RUNS = 1000


class SkippedSchedule(BaseModel):
    schedule: str
    why: str


class RemovedSchedule(BaseModel):
    name: str


class Outcomes(Page[T], Generic[T]):
    skipped: list[SkippedSchedule] = []


def set_paused(db: Database, glob: str, *, paused: bool) -> Outcomes[ScheduleView]:
    return _for_each(_names(db, glob), lambda name: [schedules.set_paused(db, name, paused=paused)])


def run_now(db: Database, glob: str) -> Outcomes[JobView]:
    if len(names := _names(db, glob)) > MAX_RUNS:
        raise InvalidError(
            f"{len(names):,} schedules match, and at most {MAX_RUNS:,} can be run at once; "
            "use a narrower glob"
        )
    return _for_each(names, lambda name: [schedules.run_now(db, name)])


def remove(db: Database, glob: str) -> Outcomes[RemovedSchedule]:
    """Remove nothing if a schedule that stays runs after one that would go."""

    def remove_one(name: str) -> list[RemovedSchedule]:
        schedules.remove(db, name)
        return [RemovedSchedule(name=name)]

    with db.read() as tx:
        names, follows = globs.matching(tx, glob), search.followers(tx)
    going = set(names)
    everything: dict[str, str | None] = {**dict.fromkeys(follows.values()), **follows}
    chains.check_chains({name: after for name, after in everything.items() if name not in going})
    return _for_each(sorted(names, key=lambda name: -_depth(name, follows)), remove_one)


def accept(db: Database, glob: str) -> Outcomes[JobView]:
    return _for_each(_names(db, glob), lambda name: jobs.accept_latest(db, name))


def replay(
    db: Database,
    role: Role,
    glob: str,
    since: datetime,
    until: datetime | None = None,
    *,
    failed: bool,
    spec: WhichSpec = WhichSpec.ORIGINAL,
) -> ScheduleReplay:
    chosen = replays.choose_windows(db, _names(db, glob), since, until, failed=failed)
    return replays.replay_all(db, role, chosen, spec)


def _names(db: Database, glob: str) -> list[str]:
    with db.read() as tx:
        return globs.matching(tx, glob)


def _for_each(names: Sequence[str], act: Callable[[str], Sequence[T]]) -> Outcomes[T]:
    """Raise if every schedule is refused."""
    outcomes: Outcomes[T] = Outcomes(results=[])
    for batch in batches.split(names, batches.JOBS_PER_BATCH):
        for name in batch:
            try:
                outcomes.results += act(name)
            except (ConflictError, InvalidError, NotFoundError) as error:
                outcomes.skipped.append(SkippedSchedule(schedule=name, why=str(error)))
    if len(outcomes.skipped) == len(names):
        first = outcomes.skipped[0]
        raise ConflictError(
            f"that cannot be done for any schedule that matches; for {first.schedule}: {first.why}"
        )
    return outcomes


def _depth(name: str, follows: Mapping[str, str]) -> int:
    """How many schedules run before this one in its chain."""
    depth = 0
    while name in follows and depth <= len(follows):
        name, depth = follows[name], depth + 1
    return depth
