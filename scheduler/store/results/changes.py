"""Compares a job's items with those of its predecessors, key by key."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, Self

from crawlplatform.errors import InvalidError
from scheduler.policy.changes import diff_item
from scheduler.policy.fields import parse
from scheduler.store.database import Database, Transaction
from scheduler.store.results import items, series, task_history
from scheduler.store.results.predecessors import is_by_task
from scheduler.store.tables import Job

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
    is_plain = job.is_exhaustive and len(earlier) == 1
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
        if (kind := ItemChange.GONE if self.job.is_exhaustive else ItemChange.MISSING) not in kinds:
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
