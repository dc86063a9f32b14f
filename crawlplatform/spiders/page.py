"""Fetches and describes any one page. POST /crawl runs this spider."""

from collections.abc import Iterator
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawlplatform import Task, TaskSpider
from crawlplatform.engines.selection import engine_of
from crawlplatform.extract.fields import EXTRACTS, extracted_fields
from crawlplatform.extract.urls import check_url
from crawlplatform.meta import ENGINE
from crawlplatform.rules.fetch_methods import AUTO, BROWSER, HTTP
from crawlplatform.spiders import browser_like
from crawlplatform.spiders.arguments import choice, column, web_address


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
        extracts = ["page"]
        if choice("extract", column(task, "extract") or "page", EXTRACTS) == "product":
            extracts.append("product")
        yield Request(
            check_url(web_address("url", task.key)),
            meta={ENGINE: _engine(task)},
            cb_kwargs={"extracts": extracts},
            dont_filter=True,  # its redirects inherit this, so none is dropped as a duplicate
        )

    def parse(self, response: Response, extracts: list[str]) -> Iterator[dict[str, Any]]:
        engine = engine_of(response, self.settings)
        item = {"url": response.url, "status": response.status, "engine": engine}
        for extract in extracts:
            item |= extracted_fields(extract, response)
        yield item


def _engine(task: Task) -> str | None:
    """A project's own engine may have any name, so only the built-in names are made lower case."""
    name = str(column(task, "engine") or "")
    return name.lower() if name.lower() in (AUTO, HTTP, BROWSER) else name or None
