"""The list of the files that a job wrote. Their contents are in the archive."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select

from crawlplatform.errors import NotFoundError
from crawlplatform.ids import short_id
from crawlplatform.protocol import MAX_FILES, BundledFile, BundleReply, FileBundle, FileProblem
from scheduler.store import batches
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, Job, JobFile


def record_bundle(
    tx: Transaction, job: Job, attempt: Attempt, bundle: FileBundle, limit: int | None
) -> BundleReply:
    """List a bundle's files, or mark them as uploaded. ``limit`` is None if there is no archive."""
    ids = [short_id(file.name) for file in bundle.files]
    known = {
        row.id: row for row in tx.scalars(select(JobFile).where(_of(job), JobFile.id.in_(ids)))
    }
    source = (attempt.number, bundle.number)
    own = [row for row in known.values() if (row.attempt, row.bundle) == source]
    if bundle.uploaded:
        for row in own:
            row.problem = None if row.problem == FileProblem.NOT_UPLOADED else row.problem
    elif not own:  # otherwise the call is a repeat
        own = _add(tx, job, attempt, bundle, known, limit)
    return BundleReply(wanted=_bytes_to_upload(own), room=job.files.room)


def get(tx: Transaction, job: Job, name: str) -> JobFile:
    row = tx.find(JobFile, _of(job), JobFile.id == short_id(name))
    if row is None or not job.files.listed:
        raise NotFoundError(f"job {job.id} has no file {name!r}; `crawlctl files` lists them")
    return row


def list_by_name(tx: Transaction, job: Job, *, after: str, limit: int) -> Sequence[JobFile]:
    query = select(JobFile).where(_of(job), JobFile.name > after).order_by(JobFile.name)
    return tx.scalars(query.limit(limit)).all() if job.files.listed else []


def describe_problems(tx: Transaction, job: Job) -> list[str]:
    """Return a sentence for each reason why some of the job's files were not stored."""
    if not job.files.listed:
        return []
    query = select(JobFile.problem, func.count()).where(_of(job)).group_by(JobFile.problem)
    counts = {problem: count for problem, count in tx.execute(query) if problem}
    return job.files.describe_problems(counts)


def delete_some(tx: Transaction, job: Job) -> int:
    job.file_totals, of_job = None, JobFile.job_number == job.number
    oldest = tx.scalar(select(func.min(JobFile.generation)).where(of_job))
    if oldest is None:
        return 0
    return batches.delete_some(tx, JobFile.id, of_job, JobFile.generation == oldest)


def _add(
    tx: Transaction,
    job: Job,
    attempt: Attempt,
    bundle: FileBundle,
    known: dict[str, JobFile],
    limit: int | None,
) -> list[JobFile]:
    totals, added = job.files.model_copy(update={"limit": limit or 0}), []
    for file in bundle.files:
        if (row := known.get(id_ := short_id(file.name))) is None:
            if totals.listed >= MAX_FILES:
                totals = totals.model_copy(update={"has_unlisted": True})
                continue
            row = JobFile(job_number=job.number, generation=job.generation, id=id_, name=file.name)
            known[id_], totals = row, totals.model_copy(update={"listed": totals.listed + 1})
        elif row.attempt != attempt.number and not row.problem:
            continue  # another worker has stored the same download
        row.size, row.start, row.bundle = file.size, file.start, bundle.number
        row.node, row.attempt = attempt.node, attempt.number
        row.problem = FileProblem.NO_ARCHIVE if limit is None else _problem(file, totals.room)
        added.append(row)
    tx.add_all(added)
    job.has_archive = True  # set before anything is written, so that retention knows of it
    job.file_totals = totals.model_copy(update={"used": totals.used + _bytes_to_upload(added)})
    return added


def _problem(file: BundledFile, room: int) -> FileProblem | None:
    if file.problem or not file.size:
        return file.problem
    return FileProblem.OVER_LIMIT if file.start + file.size > room else FileProblem.NOT_UPLOADED


def _bytes_to_upload(rows: Sequence[JobFile]) -> int:
    waiting = (row for row in rows if row.problem == FileProblem.NOT_UPLOADED)
    return max((row.start + row.size for row in waiting), default=0)


def _of(job: Job) -> ColumnElement[bool]:
    return (JobFile.job_number == job.number) & (JobFile.generation == job.generation)
