"""Compares a job's items with the last time that each key was seen.

An earlier job that is not complete may lack a key by accident, so the search continues back to the
last complete job. Otherwise that key would look new, and its removal would never be reported.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Self

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.policy.changes import diff_item
from scheduler.policy.fields import parse
from scheduler.policy.states import Completeness
from scheduler.store.database import Database, Transaction
from scheduler.store.results import items, series
from scheduler.store.tables import Job

MAX_JOBS_BACK = 20
KEYS_PER_READ = 1000


class ItemChange(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    GONE = "gone"
    MISSING = "missing"
    """Not seen by a job that is not complete, so that the item may still exist."""


CERTAIN_CHANGES = (ItemChange.NEW, ItemChange.CHANGED, ItemChange.GONE)


class Position(NamedTuple):
    """A place in a comparison, which goes through the keys of one job after another."""

    step: int = 0
    key: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"(?:([0-9]{1,6}):(.*))?", text)):
            raise InvalidError("cursor: it is not a place in this list; follow the page's links")
        return cls(int(match[1] or 0), match[2] or "")

    def __str__(self) -> str:
        return f"{self.step}:{self.key}"


START = Position()


class Batch(NamedTuple):
    changes: dict[Position, dict[str, Any]]
    end: Position


def predecessors(tx: Transaction, job: Job) -> list[Job]:
    """The jobs to compare with, newest first, back to the last change of the spec's ``key``.

    What was fetched for an earlier window after this job had run is left out, since it is newer.
    """
    require_key(job)
    if job.state.active:
        raise ConflictError(f"job {job.id} is still {job.state}; ask when it has ended")
    if job.tasks_of:
        raise ConflictError(f"job {job.id} has only some tasks; see the changes of {job.tasks_of}")
    source = tx.find(Job, Job.id == job.replay_of) if job.replay_of else job
    moment = job.fetched_at or (source and source.started_at) or job.as_of
    found = []
    for each in series.known_before(tx, job, moment, MAX_JOBS_BACK):
        if each.spec.key_fields != job.spec.key_fields:
            break
        parts = series.parts(tx, each)
        if found and not all(part.has_all_items for part in parts):
            break
        known = [part for part in parts if (part.fetched_at or part.as_of) < moment or part is each]
        found += known
        if each.crawl_complete or (each.data == Completeness.COMPLETE and known == parts):
            break
    if gone := [each for each in (job, *found) if not each.has_all_items]:
        raise ConflictError(
            f"the items of job {gone[0].id} have expired, so they cannot be compared"
        )
    return found


def between(
    db: Database,
    job: Job,
    earlier: Sequence[Job],
    kinds: Collection[ItemChange] = CERTAIN_CHANGES,
    start: Position = START,
) -> Iterator[Batch]:
    """Yield the changes in batches: new and changed items, and then gone or missing ones."""
    with db.read() as tx:
        new, old = series.parts(tx, job), list(earlier)
    absent = ItemChange.GONE if job.has_complete_data else ItemChange.MISSING
    for step, source in list(enumerate(sources := new + old))[start.step :]:
        is_new = step < len(new)
        if {*kinds}.isdisjoint([ItemChange.NEW, ItemChange.CHANGED] if is_new else [absent]):
            continue
        after = start.key if step == start.step else ""
        like = next(iter(old), None) if is_new else job
        for keys, last in _differing_keys(db, source, after, like, only_absent=not is_new):
            with db.read() as tx:
                for done in sources[:step]:
                    keys = keys and items.missing_keys(tx, done, keys)
                before = _latest(tx, old if is_new else [source], keys, job)
                now = _latest(tx, [source], keys, job) if is_new else {}
            found = {key: _change(job, before.get(key), now.get(key), absent) for key in keys}
            wanted = {Position(step, k): c for k, c in found.items() if c and c["change"] in kinds}
            yield Batch(wanted, Position(step, last))


def _change(
    job: Job, old: str | None, new: str | None, absent: ItemChange
) -> dict[str, Any] | None:
    found = diff_item(job.spec, parse(old) if old else None, parse(new) if new else None)
    return found if new or not found else found | {"change": absent}


def require_key(job: Job) -> None:
    if not job.spec.key:
        raise ConflictError(f'job {job.id} has no key; add one to its spec, such as key = "sku"')


def _differing_keys(
    db: Database, job: Job, after: str, like: Job | None, *, only_absent: bool
) -> Iterator[tuple[list[str], str]]:
    """Yield batches of the keys whose item is not as in ``like``, with the last key read."""
    while True:
        with db.read() as tx:
            keys, last = items.differing_keys(
                tx, job, after, KEYS_PER_READ, like=like, only_absent=only_absent
            )
            for each in filter(None, (job, like)):
                items.require_unchanged(tx, each)
        if last is None:
            return
        yield keys, (after := last)


def _latest(
    tx: Transaction, jobs: Sequence[Job], keys: Sequence[str], newest: Job
) -> dict[str, str]:
    """Each key's item from the first of the jobs that has it, for a comparison with ``newest``."""
    found = items.first_by_key(tx, jobs, keys, ignoring=newest.spec.volatile)
    return {key: line for key, (_, line) in found.items()}
