"""Spiders for proxies, headers and engines."""

import psutil
import scrapy
from scrapy.http import HtmlResponse
from scrapy_playwright.page import PageMethod

HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"


class Reporter(scrapy.Spider):
    """Follows links from the comma-separated URLs, and reports how each page was fetched."""

    name = "reporter"
    expect = None

    async def start(self):
        for url in self.urls.split(","):
            yield scrapy.Request(url, meta={"crawl_expect": self.expect})

    def parse(self, response):
        is_page = isinstance(response, HtmlResponse)
        yield {
            "title": response.css("title::text").get() if is_page else response.text,
            "flags": response.flags,
            "children": len(psutil.Process().children()),
            "seen": repr((response.request.headers, response.meta)),
        }
        if is_page:
            yield from response.follow_all(response.css("a"))


class Sessions(scrapy.Spider):
    name = "sessions"

    async def start(self):
        for name in "ab":
            yield scrapy.Request(f"{self.url}/{name}/0", meta={"cookiejar": name})

    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a", meta={"cookiejar": response.meta["cookiejar"]})


class PostsForm(Reporter):
    name = "posts_form"

    async def start(self):
        yield scrapy.Request(f"{self.urls}/login", self.post, meta={"crawl_engine": "http"})

    def post(self, response):
        url, meta = f"{self.urls}/form", {"crawl_engine": "browser"}
        yield scrapy.Request(url, method="POST", body="q=1", headers={"X-Own": "yes"}, meta=meta)


class HeaderEngine:
    """A custom engine that adds a header to each request."""

    name = "header"

    def __init__(self, crawler):
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    async def fetch(self, request):
        request.headers["X-Engine"] = "yes"
        return await self.crawler.engine.downloader.handlers.download_request_async(request)


class CustomEngine(Reporter):
    name = "custom_engine"
    custom_settings = {"CRAWL_ENGINE": "auto", "CRAWL_ENGINES": {HeaderEngine: 50}}


class UsesPlaywright(Reporter):
    """Uses scrapy-playwright directly, as its documentation describes."""

    name = "uses_playwright"
    custom_settings = {"DOWNLOAD_HANDLERS": {"http": HANDLER, "https": HANDLER}}

    async def start(self):
        yield scrapy.Request(f"{self.urls}/plain", self.browse)

    def browse(self, response):
        yield from self.parse(response)
        meta = {"playwright": True, "playwright_include_page": True}
        meta["playwright_page_methods"] = [PageMethod("wait_for_selector", "h1")]
        yield scrapy.Request(f"{self.urls}/app", self.click, meta=meta)

    async def click(self, response):
        page = response.meta["playwright_page"]
        await page.click("a")
        await page.wait_for_url("**/clicked")
        yield {"title": await page.title()}
        meta = {"playwright": True, "playwright_page": page}
        yield scrapy.Request(f"{self.urls}/last", meta=meta)
