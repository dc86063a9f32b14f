"""The changes, and one item's history, of a job or of the schedules that a glob matches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.policy.globs import is_glob
from scheduler.services import latest
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.results import changes, item_history, predecessors, series
from scheduler.store.results.changes import ItemChange
from scheduler.store.tables import Job

Batches = Iterator[list[dict[str, Any]]]


@dataclass(frozen=True)
class ItemLines:
    """The lines of an answer about changes or history."""

    batches: Batches
    compared_with: str | None = None
    """For one job's changes, the id of the previous good job."""
    gaps: list[str] = field(default_factory=list)
    """The schedules of a glob that are left out, because they cannot be compared."""


def job_changes(db: Database, job_id: str, kinds: Sequence[ItemChange] = ()) -> ItemLines:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
    return _changes(db, job, kinds)


def schedule_changes(db: Database, glob: str, kinds: Sequence[ItemChange] = ()) -> ItemLines:
    return _for_schedules(db, glob, lambda job: _changes(db, job, kinds))


def job_history(
    db: Database, job_id: str, key: Sequence[str], since: datetime | None, until: datetime | None
) -> ItemLines:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
    return ItemLines(item_history.read(db, job, key, since, until))


def schedule_history(
    db: Database, glob: str, key: Sequence[str], since: datetime | None, until: datetime | None
) -> ItemLines:
    return _for_schedules(
        db, glob, lambda job: ItemLines(item_history.read(db, job, key, since, until))
    )


def _changes(db: Database, job: Job, kinds: Sequence[ItemChange]) -> ItemLines:
    with db.read() as tx:
        earlier = predecessors.for_comparison(tx, job)
    batches = changes.between(db, job, earlier, kinds or changes.CERTAIN_CHANGES)
    rows = (list(batch.changes.values()) for batch in batches)
    return ItemLines(rows, earlier[0].id if earlier else None)


def _for_schedules(db: Database, glob: str, compare: Callable[[Job], ItemLines]) -> ItemLines:
    """Compare each schedule's newest good job. Raise only if none of them can be compared."""
    if not is_glob(glob):
        with db.read() as tx:
            job = series.latest_good(tx, glob)
        return compare(job)
    found, problems = {}, {}
    for source in latest.find_sources(db, glob):
        if source.jobs is None:
            problems[source.schedule] = source.message
            continue
        try:
            found[source.schedule] = compare(source.jobs.job).batches
        except (ConflictError, InvalidError) as error:
            problems[source.schedule] = str(error)
    if not found:
        name, problem = next(iter(problems.items()))
        raise ConflictError(f"no schedule that matches can be compared; for {name}: {problem}")
    named = (
        [{"schedule": name, **row} for row in batch]
        for name, batches in found.items()
        for batch in batches
    )
    return ItemLines(named, gaps=list(problems))
