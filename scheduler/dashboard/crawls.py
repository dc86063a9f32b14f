"""/urls: crawling one URL. /crawl and /crawls are the API's."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from crawlplatform.errors import CrawlError
from scheduler.api.crawl import list_crawls, status
from scheduler.api.dependencies import Db
from scheduler.dashboard.api_client import relay
from scheduler.dashboard.rendering import go_to, render
from scheduler.dashboard.session import Typed

router = APIRouter()

ROWS_A_PAGE = 30


@router.get("/urls")
def show_crawls(request: Request, db: Db, cursor: str = "") -> Response:
    page = list_crawls(db, limit=ROWS_A_PAGE, cursor=cursor)
    return render(request, "crawls", page=page, typed={})


@router.post("/urls")
async def crawl(request: Request, typed: Typed, db: Db) -> Response:
    order = {name: typed[name] for name in ("url", "engine", "extract") if typed.get(name)}
    try:
        answer = await relay(request, "POST", "/crawl", order)
    except CrawlError as error:
        page = await run_in_threadpool(list_crawls, db, limit=ROWS_A_PAGE)
        return render(request, "crawls", refusal=error, page=page, typed=typed)
    return go_to(request, f"/urls/{answer['id']}")


@router.get("/urls/{crawl_id}")
def show_crawl(request: Request, crawl_id: str, db: Db) -> Response:
    return render(request, "crawl", crawl=status(crawl_id, db))
