"""A job's files in the archive."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Response
from pydantic import BaseModel

from crawlplatform.archive import filenames
from crawlplatform.archive.storage import Storage
from crawlplatform.errors import ConflictError
from scheduler.api.dependencies import READ, AnyArchive, Db
from scheduler.api.paging import Page
from scheduler.api.streams import NO_SNIFFING
from scheduler.archive import NO_ARCHIVE
from scheduler.store.jobs import jobs, replays

router = APIRouter(prefix="/api/jobs", tags=["archive"], dependencies=[READ])


async def _storage(archive: AnyArchive) -> Storage:
    if archive is None:
        raise ConflictError(NO_ARCHIVE)
    return archive.storage


Files = Annotated[Storage, Depends(_storage)]
Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]


class File(BaseModel):
    name: str
    size: int


@router.get("/{job_id}/archive")
def list_files(job_id: str, db: Db, storage: Files) -> Page[File]:
    """The WARC files of a job that has ended, or of the one that it replays."""
    with db.read() as tx:
        folder = replays.original_of(tx, jobs.get(tx, job_id)).folder
    sizes = storage.sizes(folder)
    return Page(results=[File(name=name, size=sizes[name]) for name in filenames.current(sizes)])


@router.get("/{job_id}/archive/{name}", response_class=Response)
def get_file(job_id: str, name: Name, db: Db, storage: Files) -> Response:
    with db.read() as tx:
        folder = replays.original_of(tx, jobs.get(tx, job_id)).folder
    data = storage.read(f"{folder}/{name}")
    return Response(data, media_type="application/gzip", headers=NO_SNIFFING)


@router.get("/{job_id}/screenshots/{name}.png", response_class=Response)
def get_screenshot(job_id: str, name: Name, db: Db, storage: Files) -> Response:
    """An item's `screenshot` is such a path."""
    with db.read() as tx:
        folder = jobs.get(tx, job_id).folder
    picture = storage.read(f"{folder}/{name}.png")
    return Response(picture, media_type="image/png", headers=NO_SNIFFING)
