"""Stores, lists and reads the files that jobs write.

A file's name is never part of a path in the archive, which holds only numbered parts of bundles.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from pydantic import BaseModel

from crawlplatform.archive.storage import Storage
from crawlplatform.errors import ConflictError, UnavailableError
from crawlplatform.protocol import BUNDLE_PART_BYTES, BundleReply, FileBundle
from scheduler.archive import NO_ARCHIVE, Archive
from scheduler.config import Config
from scheduler.export.zip_file import write_zip
from scheduler.services.views import Page, from_row, split_page
from scheduler.store.database import Database
from scheduler.store.jobs import attempts, jobs
from scheduler.store.results import files
from scheduler.store.tables import Job, JobFile

ROWS_PER_READ = 1000


class JobFileView(BaseModel):
    name: str
    """A relative path with slashes, which is safe to use on any system."""
    size: int
    node: str
    """The node on which the job wrote it."""
    problem: str | None
    """Why it cannot be downloaded, or null if it can."""


@dataclass(frozen=True)
class Download:
    name: str
    size: int | None
    chunks: Iterator[bytes]


def record_bundle(
    db: Database, config: Config, attempt_id: str, token: str, bundle: FileBundle
) -> BundleReply:
    limit = config.max_files_size if config.archive_url else None
    with db.write() as tx:
        return files.record_bundle(tx, *attempts.lock_running(tx, attempt_id, token), bundle, limit)


def store_part(
    db: Database,
    archive: Archive | None,
    attempt_id: str,
    token: str,
    bundle: int,
    part: int,
    data: bytes,
) -> str:
    """Return why the archive could not store the part, or "" if it did.

    That is not an error, because an attempt waits for as long as the scheduler answers with one.
    """
    with db.write() as tx:
        job, attempt = attempts.lock_running(tx, attempt_id, token)
    if archive is None:
        return NO_ARCHIVE
    try:
        archive.storage.write(_part_name(job, attempt.number, bundle, part), data)
    except UnavailableError as error:
        return str(error)
    return ""


def list_by_name(db: Database, job_id: str, limit: int, cursor: str) -> Page[JobFileView]:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        found = files.list_by_name(tx, job, after=cursor, limit=limit + 1)
    page, next_cursor = split_page(found, limit, lambda row: row.name)
    views = [
        from_row(JobFileView, row, problem=row.problem and job.files.explain(row.problem))
        for row in page
    ]
    return Page(results=views, next=next_cursor)


def download(db: Database, archive: Archive | None, job_id: str, name: str) -> Download:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        row = files.get(tx, job, name)
    if row.problem:
        raise ConflictError(f"{name} is only on {row.node}: {job.files.explain(row.problem)}")
    return Download(name, row.size, _started(_read(_storage(archive), job, row)))


def download_all(db: Database, archive: Archive | None, job_id: str) -> Download:
    """Return a ZIP file of all of the job's files that the archive has."""
    with db.read() as tx:
        job = jobs.get(tx, job_id)
    storage = _storage(archive)
    members = ((row.name, row.size, _read(storage, job, row)) for row in _stored_files(db, job))
    chunks = write_zip(members, job.finished_at or job.created_at)
    return Download(f"{job.id}-files.zip", None, _started(chunks))


def _stored_files(db: Database, job: Job) -> Iterator[JobFile]:
    after = ""
    while True:
        with db.read() as tx:
            rows = files.list_by_name(tx, job, after=after, limit=ROWS_PER_READ)
        if not rows:
            return
        yield from (row for row in rows if not row.problem)
        after = rows[-1].name


def _read(storage: Storage, job: Job, row: JobFile) -> Iterator[bytes]:
    position, end = row.start, row.start + row.size
    while position < end:
        part, start = divmod(position, BUNDLE_PART_BYTES)
        length = min(end - position, BUNDLE_PART_BYTES - start)
        data = storage.read(_part_name(job, row.attempt, row.bundle, part), start, length)
        if len(data) != length:
            raise ConflictError(f"the archive's copy of {row.name} is damaged")
        yield data
        position += length


def _started(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Read the first chunk now, while a failure can still become the response's status."""
    return chain(list(islice(chunks, 1)), chunks)


def _storage(archive: Archive | None) -> Storage:
    if archive is None:
        raise ConflictError(NO_ARCHIVE)
    return archive.storage


def _part_name(job: Job, attempt: int, bundle: int, part: int) -> str:
    return f"{job.folder}/files-{attempt:06}-{bundle:06}-{part:05}"
