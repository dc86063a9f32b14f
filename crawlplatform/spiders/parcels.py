"""Parcels by id from the practice county. Copy this file to start on a list of your own."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode, urljoin

from scrapy import Request
from scrapy.http import Response

from crawlplatform import Task, TaskSpider


@dataclass
class Parcel:
    id: str
    address: str
    acres: Decimal
    taxes: dict[str, Decimal]  # by year


class ParcelsSpider(TaskSpider):
    """``scrapy crawl parcels -a tasks=demo/parcels.csv -O parcels.jsonl``"""

    name = "parcels"
    # The practice site can take a high rate. Only `scrapy crawl` uses this, not a cluster.
    custom_settings = {"CRAWL_DOMAINS": {"127.0.0.1": {"rate": "10/s"}}}

    def __init__(self, url: str = "http://127.0.0.1:8803", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.url = url

    def requests_for(self, task: Task) -> Iterator[Request]:
        """If the site answers 404, the task succeeds with no item."""
        query = urlencode({"id": task.key})
        yield Request(urljoin(self.url, f"/parcel?{query}"), self.parse_parcel)

    def parse_parcel(self, response: Response) -> Iterator[Request]:
        # Unlike get(), indexing raises if nothing matches, so changed markup fails the task.
        parcel = Parcel(
            id=response.meta["crawl_task"].key,
            address=response.css(".address::text")[0].get(),
            acres=Decimal(response.css(".acres::text")[0].get()),
            taxes={},
        )
        link = response.css("a.taxes::attr(href)")[0].get()
        yield response.follow(link, self.parse_taxes, cb_kwargs={"parcel": parcel})

    def parse_taxes(self, response: Response, parcel: Parcel) -> Iterator[Parcel]:
        for row in response.css("tr"):
            year, amount = row.css("td::text").getall()
            parcel.taxes[year] = Decimal(amount)
        yield parcel
