"""Applies a schedule's watches to the changes that a step of a comparison has found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from scheduler.policy import change_rows, fields
from scheduler.policy.fields import Fields
from scheduler.policy.watch_reports import Watcher, sides_of
from scheduler.store.database import Database, Transaction
from scheduler.store.results import comparisons, items, series
from scheduler.store.tables import Comparison, Job, Schedule

KEYS_PER_READ = 500

Change = dict[str, Any]


@dataclass(frozen=True)
class Watching:
    """A job's watches, and the jobs that they need beyond those of its comparison.

    Retries run beside their schedule, so the watches may have seen newer values than those that
    the job is compared with. These jobs keep a change from being reported twice.
    """

    watcher: Watcher
    seen: Sequence[Job]
    """The watches have seen these, newest first. An item is compared with what they saw."""
    later: Sequence[Job]
    """The jobs of later windows. An item that one of them has is left out."""


def begin(
    tx: Transaction, job: Job, earlier: Sequence[Job], reports: dict[str, Any]
) -> Watching | None:
    """``reports`` has what earlier steps have found. Return None if there are no watches."""
    schedule = tx.find(Schedule, Schedule.name == job.schedule)
    if not (schedule and schedule.spec.watch):
        return None
    later = [part for each in comparisons.later_windows(tx, job) for part in series.parts(tx, each)]
    watcher = Watcher(schedule.name, schedule.spec.watch, reports)
    return Watching(watcher, _seen_since(tx, job, earlier), later)


def apply(
    db: Database,
    watching: Watching,
    parts: Sequence[Job],
    earlier: Sequence[Job],
    found: Sequence[Change],
) -> None:
    watcher, key_fields = watching.watcher, parts[0].spec.key_fields
    matches = list(filter(watcher.may_match, found))
    for start in range(0, len(matches), KEYS_PER_READ):
        keyed = {
            fields.key_from(change_rows.key_values(change, key_fields)): change
            for change in matches[start : start + KEYS_PER_READ]
        }
        gone = [key for key, change in keyed.items() if change["change"] == "gone"]
        present = list(keyed.keys() - gone)
        with db.read() as tx:
            whole = _items(tx, parts, present) | _items(tx, earlier, gone)
            seen = _items(tx, watching.seen, present)
            skipped = {*_items(tx, watching.later, list(keyed)), *_seen_gone(tx, watching, gone)}
        for key, change in keyed.items():
            if key in skipped:
                continue
            values, (old, new) = change_rows.key_values(change, key_fields), sides_of(change)
            if new is None:
                watcher.add(values, whole.get(key, old), None)
            else:
                item = whole.get(key, new)
                watcher.add(values, seen.get(key, None if old is None else item | old), item)


def _seen_since(tx: Transaction, job: Job, earlier: Sequence[Job]) -> Sequence[Job]:
    """Return the watched jobs of this window, and those that are newer than all of ``earlier``."""
    query = (
        select(Job.as_of, Comparison.watched)
        .join(Comparison, Job.number == Comparison.job_number)
        .where(Job.series == job.series, Job.as_of.between(earlier[-1].as_of, job.as_of))
    )
    last = max(each.number for each in earlier)
    numbers = {
        number
        for as_of, watched in tx.execute(query)
        for number in watched or ()
        if as_of == job.as_of or number > last
    }
    found = tx.scalars(select(Job).where(Job.number.in_(numbers)).order_by(Job.number.desc()))
    return [each for each in found if each.has_all_items]


def _seen_gone(tx: Transaction, watching: Watching, keys: Sequence[str]) -> Sequence[str]:
    complete = next(
        (each for each in watching.seen if each.crawl_complete and not each.is_sample), None
    )
    return items.missing_keys(tx, complete, keys) if complete else []


def _items(tx: Transaction, jobs: Sequence[Job], keys: Sequence[str]) -> dict[str, Fields]:
    found = items.first_by_key(tx, jobs, keys)
    return {key: fields.parse(line) for key, (_, line) in found.items()}
