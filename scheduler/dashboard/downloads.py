"""Files to download, at URLs that accept a login. The API's own URLs never accept a cookie."""

from fastapi import APIRouter, Request, Response

from scheduler.api import responses
from scheduler.api.dependencies import (
    ArchiveStorage,
    Bom,
    Db,
    FileName,
    Format,
    Glob,
    OptionalArchive,
    Time,
    Wanted,
)
from scheduler.services import exports, item_changes, job_files

router = APIRouter()

# A browser's image viewer uses inline styles to fit the image to the window.
IMAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


@router.get("/jobs/{job_id}/export")
def download_job(
    job_id: str, db: Db, kind: Format = "jsonl", bom: Bom = False, recovered: bool = False
) -> Response:
    file = exports.export_job(db, job_id, kind, bom=bom, recovered=recovered)
    return responses.stream_export(file)


@router.get("/schedules/{name}/export")
def download_schedule(
    name: str,
    db: Db,
    since: Time | None = None,
    until: Time | None = None,
    kind: Format = "jsonl",
    bom: Bom = False,
) -> Response:
    return responses.stream_export(exports.export_schedule(db, name, since, until, kind, bom=bom))


@router.get("/data/export")
def download_latest(
    db: Db, wanted: Wanted, schedules: Glob = "*", kind: Format = "jsonl", bom: Bom = False
) -> Response:
    file = exports.export_latest(db, schedules, kind, bom=bom, wanted=wanted)
    return responses.stream_export(file)


@router.get("/jobs/{job_id}/screenshots/{name}.png")
def show_screenshot(job_id: str, name: FileName, db: Db, storage: ArchiveStorage) -> Response:
    response = responses.screenshot(db, storage, job_id, name)
    response.headers["Content-Security-Policy"] = IMAGE_POLICY
    return response


@router.get("/jobs/{job_id}/files.zip")
def download_files(job_id: str, db: Db, archive: OptionalArchive) -> Response:
    return responses.stream_download(job_files.download_all(db, archive, job_id))


@router.get("/jobs/{job_id}/files/{name:path}")
def download_file(job_id: str, name: str, db: Db, archive: OptionalArchive) -> Response:
    return responses.stream_download(job_files.download(db, archive, job_id, name))


@router.get("/jobs/{job_id}/log")
def download_log(request: Request, job_id: str, db: Db) -> Response:
    return responses.as_attachment(responses.stream_log(request, db, job_id), f"{job_id}.log")


@router.get("/jobs/{job_id}/changes")
def download_changes(job_id: str, db: Db) -> Response:
    response = responses.stream_item_lines(item_changes.job_changes(db, job_id))
    return responses.as_attachment(response, f"{job_id}-changes.jsonl")
