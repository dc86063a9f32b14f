"""/api/latest: the current items of several schedules."""

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from scheduler.api import responses
from scheduler.api.dependencies import READ, Bom, Db, Format, Glob, Wanted
from scheduler.services import exports, latest
from scheduler.services.latest import LatestSummary

router = APIRouter(prefix="/api", tags=["export"], dependencies=[READ])


@router.get("/latest", response_class=StreamingResponse)
def export_latest(
    db: Db,
    wanted: Wanted,
    schedules: Glob = "*",
    kind: Format = "jsonl",
    bom: Bom = False,
    strict: bool = False,
) -> StreamingResponse:
    """Export the schedules' current items. Each item gains `_schedule` and `_as_of`.

    The header Crawl-Gaps names the schedules whose data is absent, partial or out of date. With
    `strict`, the answer is 409 if there is one.
    """
    file = exports.export_latest(db, schedules, kind, bom=bom, wanted=wanted, strict=strict)
    return responses.stream_export(file)


@router.get("/latest/summary")
def summarize_latest(db: Db, wanted: Wanted, schedules: Glob = "*") -> LatestSummary:
    """Say which job each schedule's current items come from, and what they lack."""
    return latest.summarize(db, schedules, wanted)
