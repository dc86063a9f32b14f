"""Crawling single URLs. Each is a task of a job that stays running between calls."""

import json
import re
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field

from crawlplatform.addresses import is_allowed, literal_address, refusal_message
from crawlplatform.domains import host_of, normalize_host
from crawlplatform.errors import InvalidError
from crawlplatform.masking import mask_url
from crawlplatform.task_files.entries import MAX_KEY_LENGTH
from scheduler.config import Config
from scheduler.policy.specs import StrictModel
from scheduler.policy.states import State
from scheduler.services.views import Page, split_page
from scheduler.store.database import Database
from scheduler.store.results import items
from scheduler.store.tables import TaskRow
from scheduler.store.tasks import url_crawls


def _check_url(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        well_formed = parts.port != 0 and normalize_host(parts.hostname or "")
    except ValueError:
        well_formed = False
    if not well_formed or parts.scheme not in ("http", "https") or re.search(r"[\x00-\x1f\\]", url):
        raise ValueError("give an http or https address, such as https://example.com/page")
    if parts.username is not None:
        raise ValueError("it holds a login, which any read token could see; remove that")
    return url


class CrawlRequest(StrictModel):
    url: Annotated[str, Field(max_length=MAX_KEY_LENGTH), AfterValidator(_check_url)]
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


def submit(db: Database, config: Config, request: CrawlRequest) -> CrawlSummary:
    address = literal_address(host := host_of(request.url))
    if address and not is_allowed(address, config.allow_networks):
        raise InvalidError(f"url: {refusal_message(host)}")
    options = request.model_dump(exclude={"url"}, exclude_defaults=True)
    with db.write() as tx:
        return _summary(url_crawls.submit(tx, request.url, options, workers=config.page_workers))


def get(db: Database, crawl_id: str) -> CrawlView:
    with db.read() as tx:
        task, result = url_crawls.get(tx, crawl_id), None
        if task.state == State.SUCCEEDED:
            result = json.loads(items.first_of_unit(tx, task.job_number, task.unit) or "null")
        return CrawlView(**_summary(task).model_dump(), result=result)


def cancel(db: Database, crawl_id: str) -> CrawlSummary:
    with db.write() as tx:
        return _summary(url_crawls.cancel(tx, crawl_id))


def list_newest(
    db: Database, limit: int, cursor: str = "", state: State | None = None
) -> Page[CrawlSummary]:
    with db.read() as tx:
        found = url_crawls.list_newest(tx, state, before=cursor, limit=limit + 1)
    page, next_cursor = split_page(found, limit, lambda task: task.id)
    return Page(results=list(map(_summary, page)), next=next_cursor)


def _summary(task: TaskRow) -> CrawlSummary:
    return CrawlSummary(
        id=task.id or "",
        url=mask_url(task.key),
        state=task.state,
        error=task.error or None,
        created_at=task.created_at,
    )
