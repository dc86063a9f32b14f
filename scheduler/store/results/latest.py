"""A schedule's current items: those of its newest good job, and of the retries of its tasks.

If that job is partial, an item that it missed may still exist. Where there is a key to tell which
those are, each is taken from the last job that had it, as a comparison of changes would take it.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from crawlplatform.errors import ConflictError
from scheduler.policy.fields import key_from
from scheduler.store.database import Database, Transaction
from scheduler.store.results import changes, items, series
from scheduler.store.results.changes import ItemChange
from scheduler.store.tables import Job

KEYS_PER_READ = 100


@dataclass(frozen=True)
class CurrentJobs:
    parts: list[Job]
    """The newest good job, and then the retries that have added to its items."""
    earlier: list[Job]
    """If it is partial, the jobs that may have the items that it missed, newest first."""

    @property
    def job(self) -> Job:
        return self.parts[0]

    @property
    def has_expired(self) -> bool:
        return not all(part.has_all_items for part in self.parts)


def find(tx: Transaction, schedule: str) -> CurrentJobs | None:
    """Return None if the schedule has no good job."""
    try:
        job = series.latest_good(tx, schedule)
    except ConflictError:
        return None
    earlier = []
    if job.spec.key and not job.has_complete_data:
        with suppress(ConflictError):  # their items have expired
            earlier = changes.predecessors(tx, job)
    return CurrentJobs(series.parts(tx, job), earlier)


def iter_batches(db: Database, current: CurrentJobs) -> Iterator[tuple[Job, list[str]]]:
    """Yield batches of items, each with the job that stored them. A batch may be empty."""
    for part in current.parts:
        for lines in items.iter_batches(db, part):
            yield part, lines
    if not current.earlier:
        return
    is_single = len(current.job.spec.key_fields) == 1
    for batch in changes.between(db, current.job, current.earlier, [ItemChange.MISSING]):
        values: list[Any] = [change["key"] for change in batch.changes.values()]
        keys = [key_from([each] if is_single else each) for each in values]
        yield current.job, []  # so that the reader can stop during a long comparison
        for start in range(0, len(keys), KEYS_PER_READ):
            with db.read() as tx:
                found = items.first_by_key(tx, current.earlier, keys[start : start + KEYS_PER_READ])
            for job, pairs in groupby(found.values(), key=itemgetter(0)):
                yield job, [line for _, line in pairs]


def by_key(tx: Transaction, current: CurrentJobs, key: str) -> tuple[Job, str] | None:
    """Return the current item that has this key, and the job that stored it."""
    return items.first_by_key(tx, [*current.parts, *current.earlier], [key]).get(key)
