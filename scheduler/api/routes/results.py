"""Getting data out: changes between jobs, a key's history, exports, feeds and webhooks."""

import json
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from crawlplatform.errors import InvalidError
from scheduler.api import responses
from scheduler.api.dependencies import READ, SUBMIT, Bom, Db, Format, Limit, Time, Wanted
from scheduler.api.responses import NO_SNIFFING
from scheduler.policy.globs import is_glob
from scheduler.services import exports, item_changes, many_schedules
from scheduler.services.job_views import JobView, view_job
from scheduler.services.jobs import accept, accept_latest
from scheduler.services.views import Page, from_row
from scheduler.store.jobs import jobs
from scheduler.store.results import feeds, series, webhooks
from scheduler.store.results.changes import ItemChange
from scheduler.store.results.feeds import FeedCursor, FeedPage

router = APIRouter(prefix="/api", dependencies=[READ])

Key = Annotated[list[str], Query(description="Repeat it for each field of the key.")]
Kinds = Annotated[list[ItemChange] | None, Query(description="Repeat it for each kind of change.")]


class WebhookView(BaseModel):
    id: str
    tries: int
    error: str
    next_at: datetime | None
    """The time of the next try. Null once the receiver has accepted it."""


@router.get("/jobs/{job_id}/changes", tags=["changes"], response_class=StreamingResponse)
def stream_changes(job_id: str, db: Db, change: Kinds = None) -> StreamingResponse:
    """Stream JSON lines of `change`, `key` and `fields`.

    An item that an incomplete job lacks is `missing`, and is listed only if `change` asks for that.
    The header Crawl-Compared-With names the previous good job, if there is one.
    """
    return responses.stream_item_lines(item_changes.job_changes(db, job_id, change or ()))


@router.get("/jobs/{job_id}/history", tags=["changes"], response_class=StreamingResponse)
def stream_history(
    job_id: str, key: Key, db: Db, since: Time | None = None, until: Time | None = None
) -> StreamingResponse:
    """Stream JSON lines of `as_of`, `job`, `complete` and `item`, oldest first.

    There is a line for each good job of the same schedule. For a job that has no schedule, there
    is a line for each good job of the same spider and arguments.
    """
    return responses.stream_item_lines(item_changes.job_history(db, job_id, key, since, until))


@router.get("/schedules/{name}/changes", tags=["changes"], response_class=StreamingResponse)
def stream_schedule_changes(name: str, db: Db, change: Kinds = None) -> StreamingResponse:
    """Stream the changes of the schedule's newest good job.

    If `name` is a glob, each line gains `schedule`, and the header Crawl-Gaps names the schedules
    that cannot be compared.
    """
    return responses.stream_item_lines(item_changes.schedule_changes(db, name, change or ()))


@router.get("/schedules/{name}/history", tags=["changes"], response_class=StreamingResponse)
def stream_schedule_history(
    name: str, key: Key, db: Db, since: Time | None = None, until: Time | None = None
) -> StreamingResponse:
    """Stream one item as it was in each good job. `name` may be a glob, as for the changes."""
    return responses.stream_item_lines(item_changes.schedule_history(db, name, key, since, until))


@router.get("/schedules/{name}/latest", tags=["changes"])
def get_latest(name: str, db: Db) -> JobView:
    """Return the good job whose items are the most recent."""
    with db.read() as tx:
        return view_job(tx, series.latest_good(tx, name))


@router.post("/jobs/{job_id}/accept", tags=["changes"], dependencies=[SUBMIT])
def accept_job(job_id: str, db: Db) -> Page[JobView]:
    """Accept an `unusual` job as the new normal. The answer lists the jobs that now succeed."""
    return Page(results=accept(db, job_id))


@router.post(
    "/schedules/{name}/accept",
    tags=["changes"],
    response_model=Page[JobView],
    dependencies=[SUBMIT],
)
def accept_schedule(name: str, db: Db) -> Page[JobView] | Response:
    """Accept the schedule's latest `unusual` job as the new normal.

    For a glob, the answer also has `skipped`, with the schedules that have nothing to accept.
    """
    if is_glob(name):
        return responses.for_glob(many_schedules.accept(db, name))
    return Page(results=accept_latest(db, name))


@router.get("/jobs/{job_id}/export", tags=["export"], response_class=StreamingResponse)
def export_job(
    job_id: str,
    db: Db,
    wanted: Wanted,
    kind: Format = "jsonl",
    bom: Bom = False,
    recovered: bool = False,
) -> StreamingResponse:
    """With `recovered`, add the items of the jobs that have retried this job's tasks."""
    file = exports.export_job(db, job_id, kind, bom=bom, recovered=recovered, wanted=wanted)
    return responses.stream_export(file)


@router.get("/schedules/{name}/export", tags=["export"], response_class=StreamingResponse)
def export_schedule(
    name: str,
    db: Db,
    wanted: Wanted,
    since: Time | None = None,
    until: Time | None = None,
    kind: Format = "jsonl",
    bom: Bom = False,
) -> StreamingResponse:
    """Export each window's good job, oldest first. Each item gains `_job` and `_as_of`.

    If `name` is a glob, the schedules follow one another, and each item also gains `_schedule`.
    """
    file = exports.export_schedule(db, name, since, until, kind, bom=bom, wanted=wanted)
    return responses.stream_export(file)


@router.get("/schedules/{name}/feed", tags=["data out"], response_class=Response)
def read_feed(name: str, db: Db, cursor: str = "", limit: Limit = 1000) -> Response:
    """Return the items of the schedule's good jobs, in the order that the jobs succeeded.

    Each result has `cursor`, `job`, `as_of`, `replay_of`, `complete` and `item`. An empty page
    means that there is nothing new yet, and its `next` is the cursor to come back with.
    """
    if is_glob(name):
        raise InvalidError(
            "a feed takes no glob, because its cursor is a place in one schedule; "
            "read each schedule's feed, or export the glob"
        )
    with db.read() as tx:
        series.require_for_schedule(tx, name)
        found = feeds.read(tx, name, FeedCursor.parse(cursor) if cursor else None, limit)
    entries = [_entry(found, *row) for row in found.rows] if found else []
    next_cursor = str(found.rows[-1][0]) if found else cursor or None
    body = f'{{"results":[{",".join(entries)}],"next":{json.dumps(next_cursor)}}}'
    return Response(body, media_type="application/json", headers=NO_SNIFFING)


@router.get("/jobs/{job_id}/webhooks", tags=["data out"])
def list_webhooks(job_id: str, db: Db) -> Page[WebhookView]:
    with db.read() as tx:
        found = webhooks.for_job(tx, jobs.get(tx, job_id))
    return Page(results=[from_row(WebhookView, row) for row in found])


def _entry(page: FeedPage, cursor: FeedCursor, line: str) -> str:
    """Build one result of a feed as JSON, without parsing the stored item."""
    about = {"job": page.given_as, **page.job.times, "replay_of": page.job.replay_of}
    head = json.dumps({"cursor": str(cursor), **about, "complete": page.complete})
    return f'{head[:-1]}, "item": {line}}}'
