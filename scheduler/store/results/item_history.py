"""One item over time: what each good job of a series has for its key."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, case, select

from crawlplatform.errors import InvalidError
from scheduler.policy import volatile
from scheduler.policy.fields import Fields, key_from, parse
from scheduler.policy.states import Completeness, TaskScope
from scheduler.store.database import Database, Transaction
from scheduler.store.results import items, predecessors, series
from scheduler.store.results.compacted import chunks, reading, writing
from scheduler.store.tables import ItemChunk, ItemSeries, ItemSpan, ItemVersion, Job
from scheduler.store.tables.jobs import TASK_RETRY_PREFIX, times_as_text

FIRST_JOBS = 20  # few, since the size of the item is not yet known
MAX_JOBS_PER_READ = 2000
BYTES_PER_READ = 2**20


class Window(NamedTuple):
    """The few columns of a good job that its entry needs. Whole jobs load far more slowly."""

    number: int
    id: str
    as_of: datetime
    fetched_at: datetime | None
    complete: bool
    run: int | None
    """None unless the job is compacted."""


class Version(NamedTuple):
    number: int
    data: str
    blanks: str


def read(
    db: Database, like: Job, values: Sequence[str], since: datetime | None, until: datetime | None
) -> Iterator[list[dict[str, Any]]]:
    """One key's item, or None, in each good job with the same series and key fields as ``like``.

    Bad arguments raise at once, but the items are read only as the result is iterated.
    """
    predecessors.require_key(like)
    if len(values) != len(names := like.spec.key_fields):
        raise InvalidError(f"key: give one value for each of {', '.join(names)}")
    return _batches(db, like, key_from(values), since, until)


def _batches(
    db: Database, like: Job, key: str, since: datetime | None, until: datetime | None
) -> Iterator[list[dict[str, Any]]]:
    period, count = series.within(since, until), FIRST_JOBS
    later: list[ColumnElement[bool]] = []
    while True:
        with db.read() as tx:
            own = tx.scalar(select(ItemSeries.number).filter_by(digest=writing.series_digest(like)))
            query = _windows(like, own).where(*period, *later).limit(count)
            if not (windows := list(map(Window._make, tx.connection().execute(query).all()))):
                return
            entries = list(_entries(tx, like, own, key, windows))
        yield entries
        later, count = [Job.as_of > windows[-1].as_of], _next_count(count, windows, entries)


def _windows(like: Job, item_series: int | None) -> Select[int, str, datetime, Any, Any, Any]:
    """Leave out the compacted jobs that have other key fields, or whose items have expired."""
    is_complete = Job.complete | (Job.window_data == Completeness.COMPLETE)
    complete = case((Job.task_scope == TaskScope.SOME, False), (is_complete, True), else_=False)
    run = case((Job.is_compacted, Job.run))
    is_readable = ~Job.is_compacted | ((Job.item_series == item_series) & Job.run.is_not(None))
    query = series.good(like.series).where(is_readable).order_by(Job.as_of)
    return query.with_only_columns(Job.number, Job.id, Job.as_of, Job.fetched_at, complete, run)


def _next_count(count: int, windows: Sequence[Window], entries: Sequence[Any]) -> int:
    if not all(each.run for each in windows):
        return series.JOBS_PER_READ
    size = len(str(next((each["item"] for each in entries if each["item"]), "")))
    return max(1, min(10 * count, MAX_JOBS_PER_READ, BYTES_PER_READ // (size + 1)))


def _entries(
    tx: Transaction, like: Job, item_series: int | None, key: str, windows: Sequence[Window]
) -> Iterator[dict[str, Any]]:
    jobs_by_run = {each.run: each.number for each in windows if each.run}
    found = _compacted_items(tx, item_series, key, jobs_by_run)
    retried = _with_task_retries(tx, [each for each in windows if each.number not in found])
    for number, job_id, as_of, fetched_at, complete, run in windows:
        if run and job_id not in retried:
            times = times_as_text(as_of, fetched_at)
            yield {**times, "job": job_id, "complete": complete, "item": found.get(number)}
            continue
        job = tx.get(Job, number)
        if job and job.has_all_items and job.spec.key_fields == like.spec.key_fields:
            yield _entry_from_job(tx, job, key)


def _entry_from_job(tx: Transaction, job: Job, key: str) -> dict[str, Any]:
    found = ((part, items.by_key(tx, part, [key]).get(key)) for part in series.parts(tx, job))
    source, line = next(((part, line) for part, line in found if line), (job, None))
    item = parse(line) if line else None
    return {**source.times, "job": source.id, "complete": job.is_exhaustive, "item": item}


def _with_task_retries(tx: Transaction, windows: Sequence[Window]) -> set[str]:
    names = {TASK_RETRY_PREFIX + each.id: each.id for each in windows}
    return {names[name] for name in tx.scalars(select(Job.series).where(Job.series.in_(names)))}


def _compacted_items(
    tx: Transaction, item_series: int | None, key: str, jobs_by_run: dict[int, int]
) -> dict[int, Fields]:
    """Return the key's item by job number."""
    found: dict[int, Fields] = {}
    for version, numbers in _versions(tx, item_series, key, jobs_by_run).items():
        if version.blanks:
            found |= _with_volatile(tx, version, numbers)
        else:
            found |= dict.fromkeys(numbers, parse(version.data))
    return found


def _versions(
    tx: Transaction, item_series: int | None, key: str, jobs_by_run: dict[int, int]
) -> dict[Version, list[int]]:
    """Return the jobs that have each version. Of several in one job, the first by text counts."""
    if not (runs := sorted(jobs_by_run)):
        return {}
    columns = (ItemVersion.version, ItemVersion.data, ItemVersion.blanks)
    query = select(ItemSpan.first_run, ItemSpan.last_run, *columns)
    query = query.join(ItemVersion, reading.SPAN_HAS_VERSION)
    query = query.where(ItemSpan.series == item_series, ItemSpan.item_key == key)
    spans = tx.connection().execute(query.where(reading.overlaps(ItemSpan, runs[0], runs[-1])))
    versions: dict[Version, list[int]] = defaultdict(list)
    unclaimed = dict(jobs_by_run)
    for first, last, version, data, blanks in sorted(spans, key=lambda span: span.data):
        held = runs[bisect_left(runs, first) : bisect_right(runs, last)]
        if numbers := [unclaimed.pop(run) for run in held if run in unclaimed]:
            versions[Version(version, data, blanks)] += numbers
    return versions


def _with_volatile(tx: Transaction, version: Version, jobs: Sequence[int]) -> dict[int, Fields]:
    query = select(ItemChunk.job_number, ItemChunk.versions, ItemChunk.rest).where(
        ItemChunk.job_number.in_(jobs), chunks.may_have(tx.dialect, version.number)
    )
    lines = defaultdict(list)
    for job, numbers, rest in tx.connection().execute(query):
        for values in chunks.values_of(version.number, numbers, rest):
            lines[job].append(volatile.join(version.data, version.blanks, values))
    return {job: parse(min(found)) for job, found in lines.items()}
