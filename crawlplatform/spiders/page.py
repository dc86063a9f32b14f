"""Describes any one page. It is what answers POST /crawl."""

from collections.abc import Iterator
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawlplatform import Task, TaskSpider
from crawlplatform.extract.page import describe_page
from crawlplatform.middlewares.trip import trip_of
from crawlplatform.spiders import ENGINE


class PageSpider(TaskSpider):
    """``scrapy crawl page -a tasks=https://example.com -O page.jsonl``"""

    name = "page"
    custom_settings = {
        "CRAWL_PUBLIC_ONLY": True,  # its URLs come from strangers
        # Somebody is waiting for the answer.
        "CRAWL_ROBOTS_PATIENCE": 0,
        "DOWNLOAD_TIMEOUT": 30,
        "RETRY_TIMES": 1,
        "DOWNLOAD_MAXSIZE": 16 * 2**20,
        "HTTPERROR_ALLOW_ALL": True,
    }

    def requests_for(self, task: Task) -> Iterator[Request]:
        yield Request(task.key, meta={ENGINE: task.data.get("engine")})

    def parse(self, response: Response) -> Iterator[dict[str, Any]]:
        assert response.request is not None
        content_type = (response.headers.get("Content-Type") or b"").decode("latin-1")
        yield {
            "url": response.url,
            "status": response.status,
            "engine": trip_of(response.request).way.engine,
            **describe_page(response.url, content_type, response.body),
        }
