"""Fetches and describes any one page. POST /crawl runs this spider."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawlplatform import Task, TaskSpider
from crawlplatform.discovery.reporting import report_budget
from crawlplatform.engines.selection import engine_of
from crawlplatform.extract.fields import EXTRACTS, extract_fields
from crawlplatform.extract.size import is_large
from crawlplatform.extract.urls import check_url
from crawlplatform.large_pages.extension import portable, result_for
from crawlplatform.meta import ENGINE
from crawlplatform.rules.fetch_methods import AUTO, BROWSER, HTTP
from crawlplatform.spiders import browser_like
from crawlplatform.spiders.arguments import choices, column, web_address


class PageSpider(TaskSpider):
    """``scrapy crawl page -a tasks=https://example.com -O page.jsonl``"""

    name = "page"
    custom_settings = {
        **browser_like.SETTINGS,
        "DOWNLOADER_MIDDLEWARES": browser_like.DOWNLOADER_MIDDLEWARES,
        "CRAWL_PUBLIC_ONLY": True,  # its URLs are untrusted
        # The caller is waiting for the result, so give up early.
        "CRAWL_ROBOTS_PATIENCE": 0,
        "DOWNLOAD_TIMEOUT": 30,
        "RETRY_TIMES": 1,
        "DOWNLOAD_MAXSIZE": 16 * 2**20,
        "HTTPERROR_ALLOW_ALL": True,
    }

    def requests_for(self, task: Task) -> Iterator[Request]:
        extracts = ["page", *choices("extract", column(task, "extract") or "page", EXTRACTS)]
        yield Request(
            check_url(web_address("url", task.key)),
            meta={ENGINE: _engine(task)},
            cb_kwargs={"extracts": extracts},
            dont_filter=True,  # its redirects inherit this, so none is dropped as a duplicate
        )

    def parse(self, response: Response, extracts: list[str]) -> Iterator[dict[str, Any]]:
        engine = engine_of(response, self.settings)
        found = result_for(response) or extract_fields(extracts, response)
        if found.limit and response.request:
            report_budget(self.crawler, response.request, found.limit)
        yield {"url": response.url, "status": response.status, "engine": engine} | found.fields

    def plan_read_ahead(self, request: Request, response: Response) -> Callable[[], object] | None:
        if not (is_large(response.body) and (extracts := request.cb_kwargs.get("extracts"))):
            return None
        return partial(extract_fields, extracts, portable(response))


def _engine(task: Task) -> str | None:
    """A project's own engine may have any name, so only the built-in names are made lower case."""
    name = str(column(task, "engine") or "")
    return name.lower() if name.lower() in (AUTO, HTTP, BROWSER) else name or None
