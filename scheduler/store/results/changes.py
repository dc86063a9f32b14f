"""Compares a job's items with the last time that each key was seen.

An earlier job that is not complete may lack a key by accident, so the search continues back to the
last complete job. Otherwise that key would look new, and its removal would never be reported.
For jobs with tasks, ``task_history`` applies that rule to each task.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, Self

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.policy.changes import diff_item
from scheduler.policy.fields import parse
from scheduler.policy.states import Completeness
from scheduler.store.database import Database, Transaction
from scheduler.store.results import items, series, task_history
from scheduler.store.tables import Job

MAX_JOBS_BACK = 20
MAX_JOBS_BACK_BY_TASK = 250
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


Found = Iterator[tuple[dict[str, dict[str, Any] | None], str]]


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
    found = look_back(tx, job)
    if gone := [each for each in (job, *found) if not each.has_all_items]:
        raise ConflictError(
            f"the items of job {gone[0].id} have expired, so they cannot be compared"
        )
    return found


def look_back(tx: Transaction, job: Job) -> list[Job]:
    """Return the earlier jobs that may have an item which was still current, newest first."""
    source = tx.find(Job, Job.id == job.replay_of) if job.replay_of else job
    moment = job.fetched_at or (source and source.started_at) or job.as_of
    windows = series.known_before(tx, job, moment, 1)
    if windows and (windows[0].is_sample or not windows[0].crawl_complete):
        limit = MAX_JOBS_BACK_BY_TASK if windows[0].task_scope else MAX_JOBS_BACK
        windows = series.known_before(tx, job, moment, limit)
    retries = series.task_retries(tx, windows)
    found: list[Job] = []
    for each in windows:
        parts = [each, *filter(series.has_added_items, retries[each.id])]
        is_comparable = each.spec.key_fields == job.spec.key_fields
        if not is_comparable or (found and not all(part.has_all_items for part in parts)):
            break
        known = [part for part in parts if (part.fetched_at or part.as_of) < moment or part is each]
        found += known
        is_complete = each.crawl_complete or (each.data == Completeness.COMPLETE and known == parts)
        if is_complete and not each.is_sample:
            break
    return found


def is_by_task(job: Job, earlier: Sequence[Job]) -> bool:
    """Whether the job and its predecessor have recorded which task each item is from."""
    return bool(job.task_scope and earlier and earlier[0].task_scope)


def between(
    db: Database,
    job: Job,
    earlier: Sequence[Job],
    kinds: Collection[ItemChange] = CERTAIN_CHANGES,
    start: Position = START,
) -> Iterator[Batch]:
    """Yield the changes in batches: new and changed items, and then gone or missing ones."""
    with db.read() as tx:
        parts = series.parts(tx, job)
    comparison = _Comparison(db, parts, earlier)
    steps: list[Callable[..., Found]] = [partial(comparison.new_and_changed, p) for p in parts]
    # If no task can have fallen short, the plain comparison finds the same, and is quicker.
    is_plain = job.has_complete_data and not job.is_sample and len(earlier) == 1
    if is_by_task(job, earlier) and not is_plain:
        steps.append(comparison.absent_by_task)
        steps += (partial(comparison.absent, each) for each in earlier if not each.task_scope)
    else:
        steps += (partial(comparison.absent, each) for each in earlier)
    for step, compare in list(enumerate(steps))[start.step :]:
        for found, last in compare(kinds, start.key if step == start.step else ""):
            wanted = {Position(step, k): c for k, c in found.items() if c and c["change"] in kinds}
            yield Batch(wanted, Position(step, last))


@dataclass(frozen=True)
class _Comparison:
    """Each method yields batches of changes by key, with the last key that was read."""

    db: Database
    parts: Sequence[Job]
    earlier: Sequence[Job]

    @property
    def job(self) -> Job:
        return self.parts[0]

    def new_and_changed(self, part: Job, kinds: Collection[ItemChange], after: str) -> Found:
        if {*kinds}.isdisjoint([ItemChange.NEW, ItemChange.CHANGED]):
            return
        like = next(iter(self.earlier), None)
        for keys, last in self._differing_keys(part, after, like, only_absent=False):
            with self.db.read() as tx:
                before, now = self._lines(tx, self.earlier, keys), self._lines(tx, [part], keys)
            yield {key: _change(self.job, before.get(key), now.get(key)) for key in keys}, last

    def absent(self, source: Job, kinds: Collection[ItemChange], after: str) -> Found:
        is_certain = self.job.has_complete_data and not self.job.is_sample
        if (kind := ItemChange.GONE if is_certain else ItemChange.MISSING) not in kinds:
            return
        for keys, last in self._differing_keys(source, after, self.job, only_absent=True):
            with self.db.read() as tx:
                if is_by_task(self.job, self.earlier) and not source.task_scope:
                    keys = task_history.without_owner(tx, self.job.series, keys)
                before = self._lines(tx, [source], keys)
            yield {key: _change(self.job, before.get(key), None, kind) for key in keys}, last

    def absent_by_task(self, kinds: Collection[ItemChange], after: str) -> Found:
        if {*kinds}.isdisjoint([ItemChange.GONE, ItemChange.MISSING]):
            return
        only_gone = ItemChange.MISSING not in kinds
        for keys, last in task_history.absent_keys(
            self.db, self.parts, after, only_visited=only_gone
        ):
            with self.db.read() as tx:
                before = self._lines(tx, self.earlier, keys)
                kept = self._lines(tx, [*self.parts, *self.earlier], before) if before else {}
            kind = {key: ItemChange.MISSING if key in kept else ItemChange.GONE for key in before}
            yield {key: _change(self.job, before[key], None, kind[key]) for key in before}, last

    def _lines(self, tx: Transaction, jobs: Sequence[Job], keys: Collection[str]) -> dict[str, str]:
        """Take each key's item from the first of the jobs that has it, unless it has gone since."""
        ignoring = self.job.spec.volatile
        if len(jobs) > 1 and is_by_task(self.job, jobs):
            found = task_history.current_items(tx, self.job.series, jobs, keys, ignoring)
        else:
            found = items.first_by_key(tx, jobs, keys, ignoring=ignoring)
        return {key: line for key, (_, line) in found.items()}

    def _differing_keys(
        self, source: Job, after: str, like: Job | None, *, only_absent: bool
    ) -> Iterator[tuple[list[str], str]]:
        """Yield the keys whose item is not as in ``like``, and that no newer job has."""
        newer = list(takewhile(lambda each: each is not source, [*self.parts, *self.earlier]))
        while True:
            with self.db.read() as tx:
                keys, last = items.differing_keys(
                    tx, source, after, KEYS_PER_READ, like=like, only_absent=only_absent
                )
                for each in filter(None, (source, like)):
                    items.require_unchanged(tx, each)
                for each in newer:
                    keys = keys and items.missing_keys(tx, each, keys)
            if last is None:
                return
            yield keys, (after := last)


def _change(
    job: Job, old: str | None, new: str | None, absent: ItemChange = ItemChange.GONE
) -> dict[str, Any] | None:
    if not (old or new):
        return None
    found = diff_item(job.spec, parse(old) if old else None, parse(new) if new else None)
    return found if new or not found else found | {"change": absent}


def require_key(job: Job) -> None:
    if not job.spec.key:
        raise ConflictError(f'job {job.id} has no key; add one to its spec, such as key = "sku"')
