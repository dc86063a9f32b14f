"""/proxies"""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from crawlplatform.errors import CrawlError
from scheduler.api.dependencies import Db, Ledger, Settings
from scheduler.api.proxies import list_proxies
from scheduler.config import Config
from scheduler.dashboard.api_client import relay
from scheduler.dashboard.redis_state import Probed, RedisState, probe
from scheduler.dashboard.rendering import go_to, render
from scheduler.dashboard.session import Typed
from scheduler.store.database import Database

router = APIRouter()

ROWS_A_PAGE = 50


@router.get("/proxies")
def show_proxies(request: Request, db: Db, config: Settings, redis: Probed) -> Response:
    return _page(request, db, config, redis, {})


@router.post("/proxies")
async def add_proxies(
    request: Request, typed: Typed, db: Db, config: Settings, ledger: Ledger
) -> Response:
    given = {name: text for name in ("tier", "rate") if (text := typed.get(name, "").strip())}
    try:
        tally = await relay(
            request, "POST", "/api/proxies", given | {"text": typed.get("text", "")}
        )
    except CrawlError as error:
        redis = await run_in_threadpool(probe, ledger)
        return await run_in_threadpool(_page, request, db, config, redis, typed, error)
    return go_to(request, "/proxies", f"Read {tally['read']:,}, and added {tally['added']:,}.")


def _page(
    request: Request,
    db: Database,
    config: Config,
    redis: RedisState,
    typed: dict[str, str],
    refusal: CrawlError | None = None,
) -> Response:
    search, cursor = (request.query_params.get(name, "").strip() for name in ("search", "cursor"))
    return render(
        request,
        "proxies",
        refusal=refusal,
        page=list_proxies(db, config, redis.ledger, ROWS_A_PAGE, cursor, search),
        configured={proxy.id for proxy in config.proxies},
        search=search,
        redis=redis,
        typed=typed,
    )
