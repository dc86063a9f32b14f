"""The API's files, at addresses that a login opens. The API itself never takes a cookie."""

from fastapi import APIRouter, Response

from scheduler.api import archives, changes, exports, jobs
from scheduler.api.dependencies import Db

router = APIRouter()

# A browser's own viewer fits a picture to the window with inline styles.
PICTURE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"

router.get("/jobs/{job_id}/export")(exports.export_job)
router.get("/schedules/{name}/export")(exports.export_schedule)


@router.get("/jobs/{job_id}/screenshots/{name}.png")
def show_screenshot(job_id: str, name: archives.Name, db: Db, storage: archives.Files) -> Response:
    response = archives.get_screenshot(job_id, name, db, storage)
    response.headers["Content-Security-Policy"] = PICTURE_POLICY
    return response


@router.get("/jobs/{job_id}/log")
def download_log(job_id: str, db: Db) -> Response:
    return _as_file(jobs.stream_log(job_id, db), f"{job_id}.log")


@router.get("/jobs/{job_id}/changes")
def download_changes(job_id: str, db: Db) -> Response:
    return _as_file(changes.stream_changes(job_id, db), f"{job_id}-changes.jsonl")


def _as_file(response: Response, name: str) -> Response:
    response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
    return response
