"""Crawling single URLs. Each is a task of a job that stays running between calls."""

import json
import re
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from crawlplatform.addresses import is_allowed, literal_address, refusal_message
from crawlplatform.domains import host_of, normalize_host
from crawlplatform.errors import InvalidError
from crawlplatform.masking import mask_url
from crawlplatform.rules.domain_rules import DEFAULT, rule_names_for
from crawlplatform.task_files.entries import MAX_KEY_LENGTH
from scheduler.config import Config
from scheduler.policy.spec_types import StrictModel
from scheduler.policy.states import State
from scheduler.policy.units import show_count
from scheduler.services.job_views import view_jobs
from scheduler.services.views import Page, split_page
from scheduler.store.cluster import domains
from scheduler.store.database import Database, Transaction
from scheduler.store.results import items
from scheduler.store.tables import Attempt, Job, TaskRow
from scheduler.store.tasks import url_crawls

Extract = Literal["page", "product", "text", "markdown"]

EXPLAINED_AFTER = timedelta(seconds=1)  # most crawls are done sooner, and explaining costs queries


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


def _split_words(value: object) -> object:
    return value.replace(",", " ").split() or [value] if isinstance(value, str) else value


ONE_OR_MORE = BeforeValidator(_split_words, json_schema_input_type=Extract | list[Extract] | None)


class CrawlRequest(StrictModel):
    url: Annotated[str, Field(max_length=MAX_KEY_LENGTH), AfterValidator(_check_url)]
    engine: Literal["auto", "http", "browser"] = "auto"
    extract: Annotated[list[Extract] | None, ONE_OR_MORE] = Field(
        default=None, description="A list, or text such as `text,product`."
    )


class CrawlSummary(BaseModel):
    id: str
    url: str
    state: State
    error: str | None
    created_at: datetime


class CrawlView(CrawlSummary):
    result: dict[str, Any] | None
    waiting: str | None
    """What an active crawl waits for, once it is more than a second old."""


def submit(db: Database, config: Config, request: CrawlRequest) -> CrawlSummary:
    address = literal_address(host := host_of(request.url))
    if address and not is_allowed(address, config.allow_networks):
        raise InvalidError(f"url: {refusal_message(host)}")
    options = request.model_dump(include={"engine"}, exclude_defaults=True)
    options |= {"extract": " ".join(request.extract)} if request.extract else {}
    with db.write() as tx:
        return _summary(url_crawls.submit(tx, request.url, options, workers=config.page_workers))


def get(db: Database, crawl_id: str) -> CrawlView:
    with db.read() as tx:
        task, result = url_crawls.get(tx, crawl_id), None
        if task.state == State.SUCCEEDED:
            result = json.loads(items.first_of_unit(tx, task.job_number, task.unit) or "null")
        return CrawlView(**_summary(task).model_dump(), result=result, waiting=_waiting(tx, task))


def cancel(db: Database, crawl_id: str, *, keep: bool = False) -> CrawlSummary:
    """A crawl that was still queued is removed, unless ``keep`` is set."""
    with db.write() as tx:
        return _summary(url_crawls.cancel(tx, crawl_id, keep=keep))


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


def _waiting(tx: Transaction, task: TaskRow) -> str | None:
    if not task.state.active or tx.now - task.created_at < EXPLAINED_AFTER:
        return None
    applicable = rule_names_for(host_of(task.key))
    for name in domains.paused_names(tx):
        if name in applicable:
            return f"Waiting, because {'every domain' if name == DEFAULT else name} is paused."
    [job] = view_jobs(tx, [tx.get_one(Job, task.job_number)])
    if job.state == State.QUEUED:
        return job.message
    if task.state == State.QUEUED:
        return f"Waiting for its turn, among {show_count(job.tasks[State.QUEUED], 'queued URL')}."
    attempt = tx.get(Attempt, task.attempt_id)
    # An attempt names only one of the domains that it waits for.
    own = attempt and (task.domain in attempt.waiting or attempt.waiting.startswith("Waiting,"))
    return (
        attempt.waiting if attempt and own else f"Waiting for {task.domain}'s limit, or its answer."
    )
