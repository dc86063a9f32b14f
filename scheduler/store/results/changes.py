"""Compares a job's items with the last time that each key was seen.

An earlier job that is not complete may lack a key by accident, so the search continues back to the
last complete job. Otherwise that key would look new, and its removal would never be reported.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.policy.changes import diff_item
from scheduler.policy.fields import key_from, parse
from scheduler.store.database import Database, Transaction
from scheduler.store.results import items, series
from scheduler.store.tables import Job

MAX_JOBS_BACK = 20
KEYS_PER_READ = 500


def predecessors(tx: Transaction, job: Job) -> list[Job]:
    """The jobs to compare with, newest first, back to the last change of the spec's ``key``."""
    _require_key(job)
    if job.state.active:
        raise ConflictError(f"job {job.id} is still {job.state}; ask when it has ended")
    found = []
    for each in series.newest_good(tx, job.series, Job.as_of < job.as_of, limit=MAX_JOBS_BACK):
        if each.spec.key_fields != job.spec.key_fields:
            break
        found.append(each)
        if each.crawl_complete:
            break
    if gone := [each for each in (job, *found) if not each.has_all_items]:
        raise ConflictError(
            f"the items of job {gone[0].id} have expired, so they cannot be compared"
        )
    return found


def between(db: Database, job: Job, earlier: Sequence[Job]) -> Iterator[list[dict[str, Any]]]:
    """Yield the changes in batches, a transaction each: new and changed items, then gone ones."""
    for keys in _keys(db, job):
        with db.read() as tx:
            new, old = _latest(tx, [job], keys), _latest(tx, earlier, keys)
        yield _changes(job, ((old.get(key), new[key]) for key in keys))
    for index, each in enumerate(earlier if job.complete else ()):
        for keys in _keys(db, each):
            with db.read() as tx:
                for later in (job, *earlier[:index]):
                    keys = items.missing_keys(tx, later, keys)
                gone = _latest(tx, [each], keys)
            yield _changes(job, ((line, None) for line in gone.values()))


def history(
    db: Database, like: Job, values: Sequence[str], since: datetime | None, until: datetime | None
) -> Iterator[list[dict[str, Any]]]:
    """One key's item, or None, in each good job with the same series and key fields as ``like``.

    Bad arguments raise at once, but the items are read only as the result is iterated.
    """
    _require_key(like)
    names, key = like.spec.key_fields, key_from(values)
    if len(values) != len(names):
        raise InvalidError(f"key: give one value for each of {', '.join(names)}")

    def read_batch(jobs: Sequence[Job]) -> list[dict[str, Any]]:
        with db.read() as tx:
            return [_history_entry(tx, job, key) for job in jobs if job.spec.key_fields == names]

    return map(read_batch, series.iter_good(db, like.series, since, until))


def _changes(job: Job, pairs: Iterable[tuple[str | None, str | None]]) -> list[dict[str, Any]]:
    found = (
        diff_item(job.spec, parse(old) if old else None, parse(new) if new else None)
        for old, new in pairs
        if old != new
    )
    return list(filter(None, found))


def _history_entry(tx: Transaction, job: Job, key: str) -> dict[str, Any]:
    line = items.by_key(tx, job, [key]).get(key)
    item = parse(line) if line else None
    return {"as_of": job.as_of_text, "job": job.id, "complete": job.complete, "item": item}


def _require_key(job: Job) -> None:
    if not job.spec.key:
        raise ConflictError(f'job {job.id} has no key; add one to its spec, such as key = "sku"')


def _keys(db: Database, job: Job) -> Iterator[list[str]]:
    keys = [""]
    while keys:
        with db.read() as tx:
            keys = items.next_keys(tx, job, keys[-1], KEYS_PER_READ)
            items.require_unchanged(tx, job)
        if keys:
            yield keys


def _latest(tx: Transaction, jobs: Sequence[Job], keys: Sequence[str]) -> dict[str, str]:
    """Each key's item from the first of the jobs that has it."""
    found: dict[str, str] = {}
    for job in jobs:
        if wanted := [key for key in keys if key not in found]:
            found |= items.by_key(tx, job, wanted)
            items.require_unchanged(tx, job)
    return found
