"""A schedule's current items: those of its newest good job, and of the retries of its tasks.

If that job is partial, an item that it missed may still exist. Where there is a key to tell which
those are, each is taken from the last job that had it, as a comparison of changes would take it.
Under ``revisit``, so are the items of the tasks that it did not visit.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crawlplatform.errors import ConflictError
from scheduler.policy.fields import key_from
from scheduler.store.database import Database, Transaction
from scheduler.store.results import changes, items, predecessors, series, task_history
from scheduler.store.results.changes import ItemChange
from scheduler.store.tables import Job


@dataclass(frozen=True)
class CurrentJobs:
    parts: list[Job]
    """The newest good job, and then the retries that have added to its items."""
    earlier: list[Job]
    """The jobs that may have the items that it missed or did not visit, newest first."""

    @property
    def job(self) -> Job:
        return self.parts[0]

    @property
    def jobs(self) -> list[Job]:
        return [*self.parts, *self.earlier]

    @property
    def has_expired(self) -> bool:
        return not all(part.has_all_items for part in self.parts)


def find(tx: Transaction, schedule: str) -> CurrentJobs | None:
    """Return None if the schedule has no good job."""
    try:
        job = series.latest_good(tx, schedule)
    except ConflictError:
        return None
    needs_earlier = not job.is_exhaustive and (job.spec.key or job.is_sample)
    earlier = predecessors.look_back(tx, job) if needs_earlier else []
    return CurrentJobs(series.parts(tx, job), [each for each in earlier if each.has_all_items])


def iter_batches(db: Database, current: CurrentJobs) -> Iterator[tuple[Job, list[str]]]:
    """Yield batches of items, each with the job that stored them. A batch may be empty."""
    for part in current.parts:
        for lines in items.iter_batches(db, part):
            yield part, lines
    if not current.job.spec.key:
        for job in current.earlier:
            yield from ((job, lines) for lines in task_history.unkeyed_items(db, current.jobs, job))
        return
    for keys in _missed_keys(db, current):
        yield current.job, []  # so that the reader can stop during a long comparison
        with db.read() as tx:
            found = _items(tx, current, keys)
        by_job = defaultdict(list)
        for job, line in found.values():
            by_job[job].append(line)
        yield from by_job.items()


def by_key(tx: Transaction, current: CurrentJobs, key: str) -> tuple[Job, str] | None:
    """Return the current item that has this key, and the job that stored it."""
    return _items(tx, current, [key]).get(key)


def _items(tx: Transaction, current: CurrentJobs, keys: list[str]) -> dict[str, tuple[Job, str]]:
    if predecessors.is_by_task(current.job, current.earlier):
        return task_history.current_items(tx, current.job.series, current.jobs, keys)
    return items.first_by_key(tx, current.jobs, keys)


def _missed_keys(db: Database, current: CurrentJobs) -> Iterator[list[str]]:
    job, earlier = current.job, current.earlier
    if predecessors.is_by_task(job, earlier) and all(each.task_scope for each in earlier):
        # This is quicker than the comparison below, which would read each item twice more.
        yield from (keys for keys, _ in task_history.absent_keys(db, current.parts))
    elif earlier:
        is_single = len(job.spec.key_fields) == 1
        for batch in changes.between(db, job, earlier, [ItemChange.MISSING]):
            values: list[Any] = [change["key"] for change in batch.changes.values()]
            yield [key_from([each] if is_single else each) for each in values]
