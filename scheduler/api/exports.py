"""A job's or a schedule's items as one file."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from crawlplatform.errors import InvalidError
from scheduler.api.dependencies import READ, Db
from scheduler.api.paging import Time
from scheduler.api.streams import NO_SNIFFING
from scheduler.export import json_lines, spreadsheet
from scheduler.export.table import Source
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.results import items, series

router = APIRouter(prefix="/api", tags=["export"], dependencies=[READ])

Format = Annotated[Literal["jsonl", "csv", "parquet"], Query(alias="format")]
Bom = Annotated[bool, Query(description="Begin a CSV with the mark that tells Excel it is UTF-8.")]


@router.get("/jobs/{job_id}/export", response_class=StreamingResponse)
def export_job(job_id: str, db: Db, kind: Format = "jsonl", bom: Bom = False) -> StreamingResponse:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
    return _file(job.id, partial(items.iter_batches, db, job), kind, bom)


@router.get("/schedules/{name}/export", response_class=StreamingResponse)
def export_schedule(
    name: str,
    db: Db,
    since: Time | None = None,
    until: Time | None = None,
    kind: Format = "jsonl",
    bom: Bom = False,
) -> StreamingResponse:
    """Each window's good job, oldest first. Items gain `_job` and `_as_of`."""
    with db.read() as tx:
        good = series.iter_good(db, series.require_for_schedule(tx, name), since, until)
    # Chosen once, since the items may be read twice.
    job_ids = [job.id for job in chain.from_iterable(good)]
    return _file(name, partial(_stamped, db, job_ids), kind, bom)


def _stamped(db: Database, job_ids: list[str]) -> Iterator[list[str]]:
    for job_id in job_ids:
        with db.read() as tx:
            job = jobs.get(tx, job_id)
        for lines in items.iter_batches(db, job):
            yield json_lines.stamp(lines, _job=job.id, _as_of=job.as_of_text)


def _file(name: str, source: Source, kind: str, bom: bool) -> StreamingResponse:
    if kind == "jsonl":
        pieces, media_type = json_lines.join(source()), json_lines.MEDIA_TYPE
    elif kind == "csv":
        pieces, media_type = spreadsheet.write(source, bom=bom), spreadsheet.MEDIA_TYPE
    else:
        try:
            from scheduler.export import parquet
        except ImportError:
            mend = 'in the scheduler\'s checkout, run pip install ".[parquet]"'
            raise InvalidError(f"format: Parquet needs pyarrow; {mend}") from None
        pieces, media_type = parquet.write(source), parquet.MEDIA_TYPE
    headers = NO_SNIFFING | {"Content-Disposition": f'attachment; filename="{name}.{kind}"'}
    return StreamingResponse(pieces, media_type=media_type, headers=headers)
