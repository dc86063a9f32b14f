"""/alerts"""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from crawlplatform.errors import ConflictError, CrawlError
from scheduler.api.alerts import list_alerts
from scheduler.api.dependencies import Db, Settings
from scheduler.api.jobs import Offset
from scheduler.config import Config
from scheduler.dashboard.api_client import relay
from scheduler.dashboard.overview import WARNINGS
from scheduler.dashboard.rendering import go_to, render
from scheduler.store.database import Database

router = APIRouter()

ROWS_A_PAGE = 30


@router.get("/alerts")
def show_alerts(
    request: Request,
    db: Db,
    config: Settings,
    cursor: Offset | None = None,
    closed: Offset | None = None,
) -> Response:
    return _page(request, db, config, cursor=cursor, closed=closed)


@router.post("/alerts")
async def send_test(request: Request, db: Db, config: Settings) -> Response:
    try:
        trials = (await relay(request, "POST", "/api/alerts/test"))["results"]
        if faults := [f"{each['channel']}: {each['error']}" for each in trials if each["error"]]:
            raise ConflictError(f"the test did not reach {'; nor '.join(faults)}")
    except CrawlError as error:
        return await run_in_threadpool(_page, request, db, config, refusal=error)
    return go_to(request, "/alerts", "Every channel took the test.")


def _page(
    request: Request,
    db: Database,
    config: Config,
    *,
    cursor: int | None = None,
    closed: int | None = None,
    refusal: CrawlError | None = None,
) -> Response:
    return render(
        request,
        "alerts",
        refusal=refusal,
        opened=list_alerts(db, is_open=True, limit=ROWS_A_PAGE, cursor=cursor),
        closed=list_alerts(db, is_open=False, limit=ROWS_A_PAGE, cursor=closed),
        channels=[channel.name for channel in config.alert_urls],
        warnings=WARNINGS,
    )
