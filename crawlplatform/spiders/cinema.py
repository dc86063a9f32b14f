"""Listings from the practice cinema, which draws them with JavaScript."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scrapy import Request, Spider
from scrapy.http import Response

SHOWING = "article.showing"
# Nothing here mentions a browser. A page that lacks what is expected is fetched again with one.
EXPECTING = {"crawl_expect": SHOWING}


@dataclass
class Showing:
    film: str
    starts: datetime
    """On the cinema's own clock."""
    screen: int


class CinemaSpider(Spider):
    name = "cinema"
    # The practice cinema is ours to hurry. This is for `scrapy crawl`; a cluster has its own rules.
    custom_settings = {"CRAWL_DOMAINS": {"localhost": {"rate": "10/s"}}}

    def __init__(self, url: str = "http://localhost:8802", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.url = url

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url, self.parse_day, meta=EXPECTING)

    def parse_day(self, response: Response) -> Iterator[Showing | Request]:
        # Indexing raises where get() would return nothing, so changed markup turns the job red.
        day = response.css("h1 time::text")[0].get()
        for card in response.css(SHOWING):
            yield Showing(
                film=card.css("h2::text")[0].get(),
                starts=datetime.fromisoformat(f"{day}T{card.css('time::text')[0].get()}"),
                screen=int(card.css(".screen::text")[0].get()),
            )
        if next_day := response.css("a[rel=next]::attr(href)").get():
            yield response.follow(next_day, self.parse_day, meta=EXPECTING)
