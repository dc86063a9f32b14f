"""Spiders that fetch pages."""

import scrapy
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import CloseSpider, IgnoreRequest


class Follow(scrapy.Spider):
    """Yields an item for each page. The title "raise" makes it raise, and "close" makes it stop."""

    name = "follow"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        title = response.css("title::text").get()
        if title == "raise":
            raise KeyError("price")
        if title == "close":
            raise CloseSpider("seen enough")
        yield {"title": title}
        yield from response.follow_all(response.css("a"))


class Stamped(Follow):
    """Each item says which attempt it came from, and for which planned time."""

    name = "stamped"

    def parse(self, response):
        stamp = {name: self.settings[f"CRAWL_{name.upper()}"] for name in ("attempt", "planned_at")}
        for output in super().parse(response):
            yield output | stamp if isinstance(output, dict) else output


class Slow(Follow):
    name = "slow"
    custom_settings = {"DOWNLOAD_DELAY": 1, "DOWNLOAD_DELAY_JITTER": 0}


class AllowsErrors(Follow):
    name = "allows_errors"
    custom_settings = {"HTTPERROR_ALLOW_ALL": True}


class RetriesItself(Follow):
    name = "retries_itself"
    custom_settings = {"RETRY_ENABLED": False}

    async def start(self):
        yield scrapy.Request(self.url, errback=self.again)

    def again(self, failure):
        return get_retry_request(failure.request, spider=self)


class YieldsNothing(Follow):
    name = "yields_nothing"

    def parse(self, response):
        yield from response.css(".gone").getall()


class OldReactor(Follow):
    name = "old_reactor"

    def __init__(self, url):
        super().__init__(url=url)


class DelayAttribute(Follow):
    name = "delay_attribute"

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.download_delay = 1


class BanDetector:
    def process_response(self, request, response):
        if b"captcha" in response.body:
            raise IgnoreRequest("banned")
        return response


class BansAndFiles(Follow):
    """Discards CAPTCHA pages in a middleware, and downloads /file in a pipeline."""

    name = "bans_and_files"
    custom_settings = {
        "DOWNLOADER_MIDDLEWARES": {BanDetector: 500},
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": "files",
    }

    def parse(self, response):
        yield from super().parse(response)
        yield {"file_urls": [response.urljoin("/file")]}


class Many(scrapy.Spider):
    """Fetches /0, /1... on each of the comma-separated sites, one site after the other."""

    name = "many"

    async def start(self):
        for site in self.sites.split(","):
            for number in range(int(self.count)):
                yield scrapy.Request(f"{site}/{number}")

    def parse(self, response):
        yield {"url": response.url}


class RepeatsRequest(Many):
    name = "repeats_request"

    async def start(self):
        request = scrapy.Request(self.url, dont_filter=True)
        for _ in range(5):
            yield request


class TokenFetcher:
    def __init__(self, crawler):
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    async def process_request(self, request):
        if request.url.endswith("/robots.txt"):
            await self.crawler.engine.download_async(scrapy.Request(f"{request.url}?token"))


class RobotsDeadlock(Follow):
    """Its middleware makes robots.txt wait for a request that itself waits for robots.txt."""

    name = "robots_deadlock"
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {TokenFetcher: 500}}
