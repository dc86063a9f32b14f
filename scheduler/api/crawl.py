"""POST /crawl and its companions: any one URL, fetched by a job that is kept warm."""

import json
import re
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from crawlplatform.addresses import is_open, literal_address, refusal
from crawlplatform.domains import host_of, normal_host
from crawlplatform.errors import InvalidError
from crawlplatform.masking import mask_url
from crawlplatform.task_files.entries import MAX_KEY_LENGTH
from scheduler.api.dependencies import NEW_WORK, READ, SUBMIT, Db, Settings
from scheduler.api.paging import Limit, Page, split
from scheduler.policy.specs import StrictModel
from scheduler.policy.states import State
from scheduler.store.database import Transaction
from scheduler.store.results import items
from scheduler.store.tables import TaskRow
from scheduler.store.tasks import url_crawls

router = APIRouter(tags=["crawl"], dependencies=[READ])


def _web_address(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        well_formed = parts.port != 0 and normal_host(parts.hostname or "")
    except ValueError:
        well_formed = False
    if not well_formed or parts.scheme not in ("http", "https") or re.search(r"[\x00-\x1f\\]", url):
        raise ValueError("give an http or https address, such as https://example.com/page")
    if parts.username is not None:
        raise ValueError("it holds a login, which any read token could see; remove that")
    return url


class Order(StrictModel):
    url: Annotated[str, Field(max_length=MAX_KEY_LENGTH), AfterValidator(_web_address)]
    engine: Literal["auto", "http", "browser"] = "auto"
    extract: Literal["page", "product"] | None = None


class CrawlSummary(BaseModel):
    id: str
    url: str
    state: State
    error: str | None
    created_at: datetime


class CrawlView(CrawlSummary):
    result: dict[str, Any] | None


@router.post("/crawl", status_code=202, dependencies=[NEW_WORK])
def crawl(order: Order, db: Db, config: Settings) -> CrawlSummary:
    """Each call is a new task. A name is looked up, and judged, only when it is fetched."""
    address = literal_address(host := host_of(order.url))
    if address and not is_open(address, config.allow_networks):
        raise InvalidError(f"url: {refusal(host)}")
    with db.write() as tx:
        options = order.model_dump(exclude={"url"}, exclude_defaults=True)
        return _summary(url_crawls.submit(tx, order.url, options, workers=config.page_workers))


@router.get("/status/{crawl_id}")
def status(crawl_id: str, db: Db) -> CrawlView:
    with db.read() as tx:
        task = url_crawls.get(tx, crawl_id)
        return CrawlView(**_summary(task).model_dump(), result=_result(tx, task))


@router.delete("/cancel/{crawl_id}", dependencies=[SUBMIT])
def cancel(crawl_id: str, db: Db) -> CrawlSummary:
    """A queued one is removed. A running one stays, as cancelled."""
    with db.write() as tx:
        return _summary(url_crawls.cancel(tx, crawl_id))


@router.get("/crawls")
def list_crawls(
    db: Db, state: State | None = None, limit: Limit = 100, cursor: str = ""
) -> Page[CrawlSummary]:
    """Newest first."""
    with db.read() as tx:
        found = url_crawls.list_newest(tx, state, before=cursor, limit=limit + 1)
    page, following = split(found, limit, lambda task: task.id)
    return Page(results=list(map(_summary, page)), next=following)


def _summary(task: TaskRow) -> CrawlSummary:
    return CrawlSummary(
        id=task.id or "",
        url=mask_url(task.key),
        state=task.state,
        error=task.error or None,
        created_at=task.created_at,
    )


def _result(tx: Transaction, task: TaskRow) -> Any:
    line = (
        items.first_of_unit(tx, task.job_number, task.unit)
        if task.state == State.SUCCEEDED
        else None
    )
    return line and json.loads(line)
