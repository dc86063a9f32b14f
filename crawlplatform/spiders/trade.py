"""Prices behind the practice shop's login. Copy this file to start on a site that has one."""

import os
from collections.abc import AsyncIterator, Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import urljoin

from scrapy import FormRequest, Request, Spider
from scrapy.http import Response


class TradeSpider(Spider):
    """``SHOP_PASSWORD="open sesame" scrapy crawl trade``, or a job with that secret."""

    name = "trade"
    # The practice site can take a high rate. Only `scrapy crawl` uses this, not a cluster.
    custom_settings = {"CRAWL_DOMAINS": {"127.0.0.1": {"rate": "10/s"}}}

    def __init__(
        self, url: str = "http://127.0.0.1:8801", user: str = "buyer", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.url = url
        self.user = user

    async def prepare_attempt(self) -> None:
        """Each worker has its own cookies, and so logs in for itself."""
        if not (password := os.environ.get("SHOP_PASSWORD")):
            raise ValueError("SHOP_PASSWORD is not set; export it, or name it in the job's secrets")
        form = {"user": self.user, "password": password}
        login = FormRequest(urljoin(self.url, "/trade/login"), formdata=form)
        response = await self.crawler.engine.download_async(login)
        if response.status != 200:
            raise ValueError(f"the shop refused the login of {self.user}: HTTP {response.status}")

    async def start(self) -> AsyncIterator[Request]:
        yield Request(urljoin(self.url, "/trade"), self.parse_list)

    def parse_list(self, response: Response) -> Iterator[Request]:
        for link in response.css("li a::attr(href)").getall():
            yield response.follow(link, self.parse_product)

    def parse_product(self, response: Response) -> Iterator[dict[str, Any]]:
        price = response.css(".price::text").get()
        yield {"sku": response.css("h1::text").get(), "price": price and Decimal(price)}
