"""Listings from the practice cinema, which renders them with JavaScript."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scrapy import Request, Spider
from scrapy.http import Response

SHOWING = "article.showing"
# If a page has no match for this selector, the platform fetches it again with a browser.
EXPECTING = {"crawl_expect": SHOWING}


@dataclass
class Showing:
    film: str
    starts: datetime  # in the cinema's local time
    screen: int


class CinemaSpider(Spider):
    name = "cinema"
    # The practice site can take a high rate. Only `scrapy crawl` uses this, not a cluster.
    custom_settings = {"CRAWL_DOMAINS": {"localhost": {"rate": "10/s"}}}

    def __init__(self, url: str = "http://localhost:8802", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.url = url

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url, self.parse_day, meta=EXPECTING)

    def parse_day(self, response: Response) -> Iterator[Showing | Request]:
        # Unlike get(), indexing raises if nothing matches, so changed markup fails the job.
        day = response.css("h1 time::text")[0].get()
        for card in response.css(SHOWING):
            yield Showing(
                film=card.css("h2::text")[0].get(),
                starts=datetime.fromisoformat(f"{day}T{card.css('time::text')[0].get()}"),
                screen=int(card.css(".screen::text")[0].get()),
            )
        if next_day := response.css("a[rel=next]::attr(href)").get():
            yield response.follow(next_day, self.parse_day, meta=EXPECTING)
