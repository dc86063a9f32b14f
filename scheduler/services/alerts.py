"""Listing alerts, and testing the channels that they are sent to."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.channels import MAX_CHANNELS, NO_CHANNEL
from scheduler.config import Config
from scheduler.policy.alerts import AlertKind, WatchedItem
from scheduler.policy.messages import sample_message
from scheduler.services import watch_channels
from scheduler.services.views import Page, from_row, split_page
from scheduler.store.alerts import alerts, outbox
from scheduler.store.database import Database
from scheduler.vault import Vault


class AlertView(BaseModel):
    kind: AlertKind
    subject: str
    title: str
    cause: str
    page: str
    """The path of the dashboard page that shows the cause."""
    count: int
    """How many times the problem has been detected or, for a watch, how many items matched."""
    items: list[WatchedItem]
    """For a watch, the first few of those items."""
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
    db: Database,
    limit: int,
    cursor: int | None,
    *,
    is_open: bool | None,
    is_watch: bool | None = None,
) -> Page[AlertView]:
    with db.read() as tx:
        found = alerts.list_newest(
            tx, before=cursor, is_open=is_open, is_watch=is_watch, limit=limit + 1
        )
        errors = outbox.delivery_errors(tx, found)
    page, next_cursor = split_page(found, limit, lambda alert: alert.number)
    views = [
        from_row(
            AlertView,
            each,
            undelivered=errors.get(each.number, {}),
            items=[WatchedItem(**item) for item in each.items or ()],
        )
        for each in page
    ]
    return Page(results=views, next=next_cursor)


def send_test(db: Database, config: Config, vault: Vault) -> list[ChannelTestResult]:
    """Send a message to each of CRAWL_ALERT_URLS, and to the first channels that watches name."""
    with db.read() as tx:
        own = watch_channels.in_use(tx)[:MAX_CHANNELS]
    if not (config.alert_urls or own):
        raise ConflictError(NO_CHANNEL)
    message = sample_message("a scheduler", f"{config.url}/alerts", datetime.now(UTC))

    def send_to_secret(project: str, secret: str) -> str:
        try:
            with db.read() as tx:
                value = watch_channels.read(tx, vault, project, secret)
            return watch_channels.parse(secret, value).send(message)
        except InvalidError as unusable:
            return str(unusable)

    with ThreadPoolExecutor(len(config.alert_urls) + len(own)) as threads:
        sent = {each.name: threads.submit(each.send, message) for each in config.alert_urls}
        sent |= {
            outbox.name_of_secret(*each): threads.submit(send_to_secret, *each) for each in own
        }
    return [ChannelTestResult(channel=name, error=each.result()) for name, each in sent.items()]
