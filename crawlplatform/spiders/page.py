"""Fetches and describes any one page. POST /crawl runs this spider."""

from collections.abc import Iterator
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawlplatform import Task, TaskSpider
from crawlplatform.engines.selection import engine_of
from crawlplatform.meta import ENGINE
from crawlplatform.spiders.fields import check_extract, extracted_fields


class PageSpider(TaskSpider):
    """``scrapy crawl page -a tasks=https://example.com -O page.jsonl``"""

    name = "page"
    custom_settings = {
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
        if check_extract(task.data.get("extract")) == "product":
            extracts.append("product")
        meta = {ENGINE: task.data.get("engine")}
        yield Request(task.key, meta=meta, cb_kwargs={"extracts": extracts})

    def parse(self, response: Response, extracts: list[str]) -> Iterator[dict[str, Any]]:
        engine = engine_of(response, self.settings)
        item = {"url": response.url, "status": response.status, "engine": engine}
        for extract in extracts:
            item |= extracted_fields(extract, response)
        yield item
