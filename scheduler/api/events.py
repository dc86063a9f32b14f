"""/api/events: what somebody should be told of."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from scheduler.api.access import READ, Db
from scheduler.api.jobs import Offset
from scheduler.api.paging import Limit, Page, split
from scheduler.store import events

router = APIRouter(prefix="/api/events", tags=["events"], dependencies=[READ])


class EventView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    kind: str
    subject: str
    """A job's id."""
    message: str
    count: int
    first_at: datetime
    last_at: datetime


@router.get("")
def list_events(db: Db, limit: Limit = 100, cursor: Offset | None = None) -> Page[EventView]:
    """Newest first."""
    with db.read() as tx:
        found = events.newest(tx, before=cursor, limit=limit + 1)
    page, following = split(found, limit, lambda event: event.number)
    return Page(results=list(map(EventView.model_validate, page)), next=following)
