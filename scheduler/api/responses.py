"""Responses that carry a job's data, for the API's routes and the dashboard's downloads."""

import json
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel

from crawlplatform.archive.filenames import SUFFIX
from crawlplatform.archive.revisits import self_contained
from crawlplatform.archive.storage import Storage
from crawlplatform.errors import NotFoundError
from crawlplatform.protocol import MB
from scheduler.export import json_lines
from scheduler.services.exports import ExportFile
from scheduler.services.item_changes import ItemLines
from scheduler.services.job_files import Download
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.jobs.watching import JobActivity
from scheduler.store.results import items, logs
from scheduler.store.tables import Job

# Scraped text must stay text, even if a browser would guess that it is HTML.
NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}
WARC_PART_BYTES = 2 * MB
MAX_GAPS_NAMED = 30  # a reverse proxy may allow only 4KB of headers


def for_glob(answer: BaseModel, status: int = 200) -> Response:
    """Answer for a glob, in a route whose declared answer is that for a single name."""
    return Response(answer.model_dump_json(), status, media_type="application/json")


def stream_lines(batches: Iterable[Sequence[str]]) -> StreamingResponse:
    pieces = json_lines.join(batches)
    return StreamingResponse(pieces, media_type=json_lines.MEDIA_TYPE, headers=NO_SNIFFING)


def stream_objects(batches: Iterable[Sequence[Any]]) -> StreamingResponse:
    return stream_lines([json.dumps(each) for each in batch] for batch in batches)


def stream_export(file: ExportFile) -> StreamingResponse:
    headers = NO_SNIFFING | _gaps_header(file.gaps)
    response = StreamingResponse(file.chunks, media_type=file.media_type, headers=headers)
    return as_attachment(response, file.name)


def stream_download(file: Download) -> StreamingResponse:
    """A site may have chosen the file's name and content, so no browser may show or run it."""
    name = quote(file.name.rpartition("/")[2], safe="")
    headers = NO_SNIFFING | {
        "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    if file.size is not None:
        headers["Content-Length"] = str(file.size)
    return StreamingResponse(file.chunks, media_type="application/octet-stream", headers=headers)


def stream_items(db: Database, job_id: str, offset: int) -> StreamingResponse:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        first = items.serial_at(tx, job, offset)
    return stream_lines(items.iter_batches(db, job, first))


def stream_item_lines(found: ItemLines) -> StreamingResponse:
    response = stream_objects(found.batches)
    response.headers.update(_gaps_header(found.gaps))
    if found.compared_with:
        response.headers["Crawl-Compared-With"] = found.compared_with
    return response


def stream_log(
    request: Request, db: Database, job_id: str, offset: int = 0, *, follow: bool = False
) -> StreamingResponse:
    with db.read() as tx:
        jobs.get(tx, job_id)  # raises while the response can still be a 404
    chunks = _log_chunks(request, db, job_id, offset, follow)
    return StreamingResponse(chunks, media_type="text/plain", headers=NO_SNIFFING)


def stream_warc(storage: Storage, job: Job, name: str) -> StreamingResponse:
    folder = job.folder
    if (size := storage.sizes(folder).get(name)) is None:
        raise NotFoundError(f"the archive has no file {folder}/{name}")
    if job.reuses_since and name.endswith(SUFFIX):
        whole = self_contained(storage, f"{folder}/{name}")
        return StreamingResponse(whole, media_type="application/gzip", headers=NO_SNIFFING)
    starts = range(0, size, WARC_PART_BYTES)
    parts = (storage.read(f"{folder}/{name}", start, WARC_PART_BYTES) for start in starts)
    headers = NO_SNIFFING | {"Content-Length": str(size)}
    return StreamingResponse(parts, media_type="application/gzip", headers=headers)


def screenshot(db: Database, storage: Storage, job_id: str, name: str) -> Response:
    with db.read() as tx:
        folder = jobs.get(tx, job_id).folder
    return Response(
        storage.read(f"{folder}/{name}.png"), media_type="image/png", headers=NO_SNIFFING
    )


def as_attachment(response: StreamingResponse, name: str) -> StreamingResponse:
    response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
    return response


def answer_head(router: APIRouter) -> None:
    """Make each of the router's GET routes answer HEAD too, which FastAPI does not do."""
    for route in list(router.routes):
        if isinstance(route, APIRoute) and route.methods == {"GET"}:
            router.head(route.path, include_in_schema=False)(route.endpoint)


def _gaps_header(schedules: Sequence[str]) -> dict[str, str]:
    named, others = schedules[:MAX_GAPS_NAMED], schedules[MAX_GAPS_NAMED:]
    return {"Crawl-Gaps": ",".join(named) + (f",+{len(others)}" if others else "")} if named else {}


async def _log_chunks(
    request: Request, db: Database, job_id: str, offset: int, follow: bool
) -> AsyncIterator[bytes]:
    def read() -> tuple[Job, bytes]:
        with db.read() as tx:
            job = jobs.get(tx, job_id)
            return job, logs.read(tx, job, offset)

    def has_news(activity: JobActivity) -> bool:
        return activity.log_size > offset or not activity.is_active

    while True:
        job, chunk = await run_in_threadpool(read)
        if chunk:
            offset += len(chunk)
            yield chunk
        if chunk and offset < job.log_size:
            continue
        if not (follow and job.state.active):
            return
        async with request.state.call.idle():
            await request.app.state.log_watcher.wait(job_id, has_news)
