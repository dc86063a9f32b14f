"""/api/alerts"""

from fastapi import APIRouter

from scheduler.api.dependencies import ADMIN, READ, Db, Limit, Offset, SecretVault, Settings
from scheduler.services import alerts
from scheduler.services.alerts import AlertView, ChannelTestResult
from scheduler.services.views import Page

router = APIRouter(prefix="/api/alerts", tags=["alerts"], dependencies=[READ])


@router.get("")
def list_alerts(
    db: Db,
    is_open: bool | None = None,
    is_watch: bool | None = None,
    limit: Limit = 100,
    cursor: Offset | None = None,
) -> Page[AlertView]:
    """List alerts, newest first. The alert of a watch is never open, since nothing is broken."""
    return alerts.list_newest(db, limit, cursor, is_open=is_open, is_watch=is_watch)


@router.post("/test", dependencies=[ADMIN])
def test_channels(db: Db, config: Settings, vault: SecretVault) -> Page[ChannelTestResult]:
    """Send a test message to each of this replica's CRAWL_ALERT_URLS, and the watches' channels."""
    return Page(results=alerts.send_test(db, config, vault))
