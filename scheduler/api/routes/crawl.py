"""/crawl, /status, /cancel and /crawls, which crawl single URLs."""

from fastapi import APIRouter

from scheduler.api.dependencies import RATE_LIMITED_SUBMIT, READ, SUBMIT, Db, Limit, Settings
from scheduler.policy.states import State
from scheduler.services import url_crawls
from scheduler.services.url_crawls import CrawlRequest, CrawlSummary, CrawlView
from scheduler.services.views import Page

router = APIRouter(tags=["crawl"], dependencies=[READ])


@router.post("/crawl", status_code=202, dependencies=[RATE_LIMITED_SUBMIT])
def crawl(request: CrawlRequest, db: Db, config: Settings) -> CrawlSummary:
    """Each call queues a new task. A host name is resolved and checked when the URL is fetched."""
    return url_crawls.submit(db, config, request)


@router.get("/status/{crawl_id}")
def status(crawl_id: str, db: Db) -> CrawlView:
    return url_crawls.get(db, crawl_id)


@router.delete("/cancel/{crawl_id}", dependencies=[SUBMIT])
def cancel(crawl_id: str, db: Db) -> CrawlSummary:
    """A queued crawl is removed. A running crawl is kept, in the state `cancelled`."""
    return url_crawls.cancel(db, crawl_id)


@router.get("/crawls")
def list_crawls(
    db: Db, state: State | None = None, limit: Limit = 100, cursor: str = ""
) -> Page[CrawlSummary]:
    """List crawls, newest first."""
    return url_crawls.list_newest(db, limit, cursor, state)
