"""/api/alerts"""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from fastapi import APIRouter
from pydantic import BaseModel

from crawlplatform.errors import ConflictError
from scheduler.api.dependencies import ADMIN, READ, Db, Settings
from scheduler.api.jobs import Offset
from scheduler.api.paging import Limit, Page, split
from scheduler.channels import NO_CHANNEL
from scheduler.policy.alerts import AlertKind
from scheduler.policy.messages import sample_message
from scheduler.store.alerts import alerts, outbox

router = APIRouter(prefix="/api/alerts", tags=["alerts"], dependencies=[READ])


class AlertView(BaseModel):
    kind: AlertKind
    subject: str
    title: str
    cause: str
    page: str
    """A path of the dashboard."""
    count: int
    """How often it has been found."""
    opened_at: datetime
    closed_at: datetime | None
    recovery: str
    undelivered: dict[str, str]
    """By channel, why it has yet to be told."""


class ChannelTrial(BaseModel):
    channel: str
    error: str
    """Empty if it took the message."""


STORED = AlertView.model_fields.keys() - {"undelivered"}


@router.get("")
def list_alerts(
    db: Db, is_open: bool | None = None, limit: Limit = 100, cursor: Offset | None = None
) -> Page[AlertView]:
    """Newest first."""
    with db.read() as tx:
        found = alerts.list_newest(tx, before=cursor, is_open=is_open, limit=limit + 1)
        errors = outbox.delivery_errors(tx, found)
    page, following = split(found, limit, lambda alert: alert.number)
    views = [
        AlertView(
            **{name: getattr(alert, name) for name in STORED},
            undelivered=errors.get(alert.number, {}),
        )
        for alert in page
    ]
    return Page(results=views, next=following)


@router.post("/test", dependencies=[ADMIN])
def test_channels(config: Settings) -> Page[ChannelTrial]:
    """Send a message to each of this replica's CRAWL_ALERT_URLS, now."""
    if not config.alert_urls:
        raise ConflictError(NO_CHANNEL)
    message = sample_message("a scheduler", f"{config.url}/alerts", datetime.now(UTC))
    with ThreadPoolExecutor(len(config.alert_urls)) as threads:
        errors = list(threads.map(lambda channel: channel.send(message), config.alert_urls))
    pairs = zip(config.alert_urls, errors, strict=True)
    return Page(results=[ChannelTrial(channel=each.name, error=error) for each, error in pairs])
