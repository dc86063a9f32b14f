"""Finds the jobs that await compaction, and takes one from its end until its rows are gone."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from datetime import timedelta

from sqlalchemy import select, true, update

from scheduler.store.database import Database, Transaction, Write
from scheduler.store.results import item_rows, unit_outcomes
from scheduler.store.results.compacted.writing import Compaction
from scheduler.store.tables import Job
from scheduler.store.tasks import tasks

JOBS_PER_READ = 50
RECENT = timedelta(minutes=10)


def waiting(
    tx: Transaction, series: Collection[str], job_ids: Collection[Hashable]
) -> tuple[Sequence[Job], Sequence[Job]]:
    """Return jobs that have just ended, and older ones, except those of these series and ids."""
    query = select(Job).where(
        Job.awaits_compaction == true(), Job.series.not_in(series), Job.id.not_in(job_ids)
    )
    query, border = query.order_by(Job.finished_at).limit(JOBS_PER_READ), tx.now - RECENT
    recent = tx.scalars(query.where(Job.finished_at >= border)).all()
    return recent, tx.scalars(query.where(Job.finished_at < border)).all()


def mark_done(tx: Transaction, numbers: Collection[int]) -> None:
    statement = update(Job).where(Job.number.in_(numbers)).values(awaits_compaction=False)
    tx.connection().execute(statement)


def steps(db: Database, write: Write, number: int) -> Iterator[None]:
    """Compact a job, and yield between the transactions."""
    yield from Compaction(db, write, number).steps()
    with db.read() as tx:
        job = tx.get(Job, number)
    if job and job.is_compacted:
        while _delete_some_rows(write, job):
            yield
        position: int | None = 0
        while position is not None and job.list_number:
            with write() as tx:
                position = tasks.delete_plain_successes(tx, job, position)
            yield
    with write() as tx:
        mark_done(tx, [number])


def _delete_some_rows(write: Write, job: Job) -> int:
    with write() as tx:
        return item_rows.delete_oldest(tx, job) or unit_outcomes.delete_some_usable(tx, job)
