"""/alerts"""

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import ConflictError, CrawlError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, Offset, SecretVault, Settings
from scheduler.config import Config
from scheduler.dashboard.problems import WARNING_KINDS
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import authorize
from scheduler.services import alerts
from scheduler.store.database import Database

router = APIRouter()

PAGE_SIZE = 30
WATCHES_PER_PAGE = 10


@router.get("/alerts")
def show_alerts(
    request: Request,
    db: Db,
    config: Settings,
    cursor: Offset | None = None,
    closed: Offset | None = None,
    watches: Offset | None = None,
) -> Response:
    return _page(request, db, config, cursor=cursor, closed=closed, watches=watches)


@router.post("/alerts")
def send_test(request: Request, db: Db, config: Settings, vault: SecretVault) -> Response:
    try:
        authorize(request, Role.ADMIN)
        results = alerts.send_test(db, config, vault)
        if failures := [f"{each.channel}: {each.error}" for each in results if each.error]:
            raise ConflictError(f"the test did not reach {'; nor '.join(failures)}")
    except CrawlError as error:
        return _page(request, db, config, error=error)
    return redirect(request, "/alerts", "Every channel accepted the test message.")


def _page(
    request: Request,
    db: Database,
    config: Config,
    *,
    cursor: int | None = None,
    closed: int | None = None,
    watches: int | None = None,
    error: CrawlError | None = None,
) -> Response:
    return render(
        request,
        "alerts",
        error=error,
        opened=alerts.list_newest(db, PAGE_SIZE, cursor, is_open=True),
        closed=alerts.list_newest(db, PAGE_SIZE, closed, is_open=False, is_watch=False),
        watches=alerts.list_newest(db, WATCHES_PER_PAGE, watches, is_open=None, is_watch=True),
        channels=[channel.name for channel in config.alert_urls],
        warnings=WARNING_KINDS,
    )
