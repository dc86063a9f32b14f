"""Listing alerts, and testing the channels that they are sent to."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from pydantic import BaseModel

from crawlplatform.errors import ConflictError
from scheduler.channels import NO_CHANNEL
from scheduler.config import Config
from scheduler.policy.alerts import AlertKind
from scheduler.policy.messages import sample_message
from scheduler.services.views import Page, from_row, split_page
from scheduler.store.alerts import alerts, outbox
from scheduler.store.database import Database


class AlertView(BaseModel):
    kind: AlertKind
    subject: str
    title: str
    cause: str
    page: str
    """The path of the dashboard page that shows the cause."""
    count: int
    """How many times the problem has been detected."""
    opened_at: datetime
    closed_at: datetime | None
    recovery: str
    is_unresolved: bool
    """Whether it was closed although nothing had recovered, as when its schedule was paused."""
    undelivered: dict[str, str]
    """For each channel that has not received the alert, the reason."""


class ChannelTestResult(BaseModel):
    channel: str
    error: str
    """Empty if the channel accepted the message."""


def list_newest(
    db: Database, limit: int, cursor: int | None, *, is_open: bool | None
) -> Page[AlertView]:
    with db.read() as tx:
        found = alerts.list_newest(tx, before=cursor, is_open=is_open, limit=limit + 1)
        errors = outbox.delivery_errors(tx, found)
    page, next_cursor = split_page(found, limit, lambda alert: alert.number)
    views = [from_row(AlertView, each, undelivered=errors.get(each.number, {})) for each in page]
    return Page(results=views, next=next_cursor)


def send_test(config: Config) -> list[ChannelTestResult]:
    if not config.alert_urls:
        raise ConflictError(NO_CHANNEL)
    message = sample_message("a scheduler", f"{config.url}/alerts", datetime.now(UTC))
    with ThreadPoolExecutor(len(config.alert_urls)) as threads:
        errors = list(threads.map(lambda channel: channel.send(message), config.alert_urls))
    pairs = zip(config.alert_urls, errors, strict=True)
    return [ChannelTestResult(channel=channel.name, error=error) for channel, error in pairs]
