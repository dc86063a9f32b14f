"""For other systems: a schedule's feed, and what has become of a job's webhooks."""

import json
from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict

from scheduler.api.dependencies import READ, Db
from scheduler.api.paging import Limit, Page
from scheduler.api.streams import NO_SNIFFING
from scheduler.store.jobs import jobs
from scheduler.store.results import feeds, series, webhooks
from scheduler.store.results.feeds import FeedCursor
from scheduler.store.tables import Job

router = APIRouter(prefix="/api", tags=["data out"], dependencies=[READ])


class WebhookView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    tries: int
    error: str
    next_at: datetime | None
    """Null once it has been taken."""


@router.get("/schedules/{name}/feed", response_class=Response)
def read_feed(name: str, db: Db, cursor: str = "", limit: Limit = 1000) -> Response:
    """The items of the schedule's good jobs, in the order in which those succeeded.

    Each result has `cursor`, `job`, `as_of`, `replay_of`, `complete` and `item`. An empty page is
    the end for now, and its `next` is the cursor to come back with.
    """
    with db.read() as tx:
        series.require_for_schedule(tx, name)
        found = feeds.read(tx, name, FeedCursor.parse(cursor) if cursor else None, limit)
    entries = [_entry(found[0], *row) for row in found[1]] if found else []
    following = str(found[1][-1][0]) if found else cursor or None
    body = f'{{"results":[{",".join(entries)}],"next":{json.dumps(following)}}}'
    return Response(body, media_type="application/json", headers=NO_SNIFFING)


@router.get("/jobs/{job_id}/webhooks")
def list_webhooks(job_id: str, db: Db) -> Page[WebhookView]:
    with db.read() as tx:
        found = webhooks.for_job(tx, jobs.get(tx, job_id))
    return Page(results=list(map(WebhookView.model_validate, found)))


def _entry(job: Job, cursor: FeedCursor, line: str) -> str:
    """The item goes in as it is stored."""
    about = {"job": job.id, "as_of": job.as_of_text, "replay_of": job.replay_of}
    head = json.dumps({"cursor": str(cursor), **about, "complete": job.complete})
    return f'{head[:-1]}, "item": {line}}}'
