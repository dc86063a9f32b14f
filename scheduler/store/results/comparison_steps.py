"""Compares a queued job with its predecessors, one short step at a time.

``prepare`` works a step out without writing, and ``store`` commits its rows together with the place
at which the next step begins. The last step also stores the alerts of the watches, and releases
the job's webhook. So a step that is interrupted leaves nothing, and none of this happens twice.
"""

import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import delete, insert

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MB
from scheduler.policy import change_rows
from scheduler.policy.change_rows import ChangeRow
from scheduler.store.alerts import watch_alerts
from scheduler.store.batches import ROWS_PER_BATCH
from scheduler.store.database import Database, Transaction
from scheduler.store.results import changes, predecessors, series, watching, webhooks
from scheduler.store.results.changes import CERTAIN_CHANGES, START, Position
from scheduler.store.results.watching import Change, Watching
from scheduler.store.tables import Comparison, ItemChangeRow, Job

STEP_SECONDS = 0.2
CHARACTERS_PER_STEP = MB


@dataclass(frozen=True)
class Sources:
    """The jobs whose items are compared."""

    parts: Sequence[Job]
    earlier: Sequence[Job]

    @property
    def job(self) -> Job:
        return self.parts[0]

    @property
    def basis(self) -> str:
        numbers = [[job.number for job in each] for each in (self.parts, self.earlier)]
        described = f"{numbers} {self.job.has_complete_data}"
        return hashlib.blake2b(described.encode(), digest_size=8).hexdigest()


@dataclass
class Step:
    comparison: Comparison
    """As it was when the step began."""
    job: Job | None
    sources: Sources | None
    """None if the job should have no stored changes."""
    resume_at: Position | None = None
    rows: list[ChangeRow] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    watching: Watching | None = None

    @property
    def starts_over(self) -> bool:
        return self.sources is None or self.sources.basis != self.comparison.basis

    @property
    def must_clear(self) -> bool:
        return self.starts_over and self.comparison.row_count > 0


def prepare(db: Database, job_number: int) -> Step | None:
    """Raises ConflictError if items expire or are replaced while they are read."""
    with db.read() as tx:
        if (comparison := tx.get(Comparison, job_number)) is None:
            return None
        job = tx.get(Job, job_number)
        step = Step(comparison, job, _sources(tx, job) if job else None)
        if (sources := step.sources) is None or step.must_clear:
            return step
        if step.starts_over:
            step.resume_at = START
        else:
            step.resume_at = Position.parse(text) if (text := comparison.resume_at) else None
            step.counts.update(comparison.counts)
        if comparison.reports is not None and sources.earlier:
            reports = {} if step.starts_over else comparison.reports
            step.watching = watching.begin(tx, sources.job, sources.earlier, reports)
    if not (sources.earlier or sources.job.spec.on_finish):
        step.resume_at = None  # a first run has no rows, and only a webhook needs its count
    found = _read_changes(db, step, sources)
    if step.watching:
        watching.apply(db, step.watching, sources.parts, sources.earlier, found)
    return step


def store(tx: Transaction, step: Step) -> None:
    """Do nothing if the job has been queued again since ``prepare``. The next step starts anew."""
    number = step.comparison.job_number
    comparison = tx.lock(Comparison, Comparison.job_number == number)
    if comparison is None or comparison.revision != step.comparison.revision:
        return
    comparison.revision, comparison.queued_at = comparison.revision + 1, tx.now
    if step.must_clear:
        _delete_some_rows(tx, comparison)
        if comparison.row_count or step.sources:
            return
    if step.job is None:
        tx.delete(comparison)
        return
    _insert_rows(tx, comparison, step.rows)
    comparison.basis = step.sources.basis if step.sources else ""
    comparison.counts = dict(step.counts) if step.sources else None
    comparison.resume_at = None if step.resume_at is None else str(step.resume_at)
    comparison.reports = step.watching.watcher.dump() if step.watching else None
    if step.resume_at is None:
        _finish(tx, comparison, step.job, step)


def _finish(tx: Transaction, comparison: Comparison, job: Job, step: Step) -> None:
    comparison.queue = comparison.queued_at = comparison.reports = None
    if step.watching and step.sources:
        comparison.watched = [part.number for part in step.sources.parts]
        watch_alerts.add(tx, job, step.watching.watcher.reports)
    if job.spec.on_finish:
        counts = {kind.value: step.counts[kind] for kind in CERTAIN_CHANGES}
        webhooks.release(tx, job, counts if step.sources else None)


def _sources(tx: Transaction, job: Job) -> Sources | None:
    if job.schedule and series.best_of_window(tx, job) is not job:
        return None
    try:
        return Sources(series.parts(tx, job), predecessors.for_comparison(tx, job))
    except ConflictError:  # its items, or those of a predecessor, have expired
        return None


def _read_changes(db: Database, step: Step, sources: Sources) -> list[Change]:
    """Fill the step's rows and counts, move ``resume_at`` past them, and return the changes."""
    if step.resume_at is None:
        return []
    found: list[Change] = []
    length, deadline = 0, time.monotonic() + STEP_SECONDS
    job, earlier = sources.job, sources.earlier
    for batch in changes.between(db, job, earlier, CERTAIN_CHANGES, step.resume_at):
        for position, change in batch.changes.items():
            found.append(change)
            step.counts[str(change["change"])] += 1
            if job.schedule and earlier:
                step.rows += (rows := change_rows.rows_of(change, job.spec.key_fields))
                length += sum(row.length for row in rows)
            if max(len(found), len(step.rows)) >= ROWS_PER_BATCH or length >= CHARACTERS_PER_STEP:
                step.resume_at = position
                return found
        if time.monotonic() >= deadline:
            step.resume_at = batch.end
            return found
    step.resume_at = None
    return found


def _insert_rows(tx: Transaction, comparison: Comparison, rows: Sequence[ChangeRow]) -> None:
    if rows:
        numbered = enumerate(rows, comparison.row_count)
        of_job = {"job_number": comparison.job_number}
        values = [{**of_job, "position": position, **row._asdict()} for position, row in numbered]
        tx.connection().execute(insert(ItemChangeRow), values)
        comparison.row_count += len(rows)


def _delete_some_rows(tx: Transaction, comparison: Comparison) -> None:
    comparison.basis, comparison.row_count = "", max(0, comparison.row_count - ROWS_PER_BATCH)
    of_job = ItemChangeRow.job_number == comparison.job_number
    last_rows = delete(ItemChangeRow).where(of_job, ItemChangeRow.position >= comparison.row_count)
    tx.connection().execute(last_rows)
