"""The one add-on that turns the platform on in any Scrapy project."""

from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.settings import BaseSettings
from scrapy.spiders import SitemapSpider

from crawlplatform.cluster.commons import commons_of
from crawlplatform.domains import split_host
from crawlplatform.engines.browser.setup import take_over_playwright
from crawlplatform.rules.user_agents import default_agent

# Above "cmdline", Scrapy's highest, so that neither a project nor a job can override it.
FINAL = 100

# Each of these opens a port that runs whatever code it is sent.
CONSOLES = ("TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED")

DEFAULTS = {
    **dict.fromkeys(CONSOLES, False),
    "ROBOTSTXT_OBEY": True,
    "CRAWL_BROWSER_PAGES": 4,
    "CRAWL_DETECT_BLOCKS": True,
    "CRAWL_MAX_PAGES": 1_000_000,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 10_000,  # the domain's limit is what counts
}
MIDDLEWARES = {
    "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None,
    "crawlplatform.guard.address_guard.GuardMiddleware": 90,
    "crawlplatform.middlewares.robots.RobotsTxt": 100,
    # It sees an answer once that is decompressed, and before a retry.
    "crawlplatform.engines.escalation.LadderMiddleware": 585,
    "crawlplatform.middlewares.throttle.Throttle": 100_000,
    "crawlplatform.middlewares.proxy.ProxyMiddleware": 100_001,
    "crawlplatform.middlewares.headers.HeadersMiddleware": 100_002,
    "crawlplatform.middlewares.engine.EngineMiddleware": 100_003,
}
RECORDER = {"crawlplatform.middlewares.recorder.Recorder": 100_004}
REPLAY_MIDDLEWARES = {
    "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": 50,
    "crawlplatform.middlewares.replay.Replay": 100,
    "scrapy.downloadermiddlewares.stats.DownloaderStats": 850,
}
STOCK_QUEUE = "scrapy.pqueues.DownloaderAwarePriorityQueue"
DOMAIN_QUEUE = "crawlplatform.throttle.domain_queue.DomainQueue"


class Addon:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def update_settings(self, settings: BaseSettings) -> None:
        settings.setdict(DEFAULTS, "addon")
        settings.set("USER_AGENT", default_agent(commons_of(self._crawler).bot_name), "addon")
        take_over_playwright(settings, FINAL)
        cookies._split_domain = (
            split_host  # Scrapy's own would download its list at the first cookie
        )
        _install_middlewares(settings)
        if settings["SCHEDULER_PRIORITY_QUEUE"] == STOCK_QUEUE and not settings["JOBDIR"]:
            priority = settings.getpriority("SCHEDULER_PRIORITY_QUEUE") or 0
            settings.set("SCHEDULER_PRIORITY_QUEUE", DOMAIN_QUEUE, priority)
        if self._crawler.spider is not None:
            _offer_to_feed_uris(self._crawler.spider, settings)
            _honour_start_requests(self._crawler.spider)
            if not settings.getbool("CRAWL_HAS_WORKER"):  # which does it itself
                _prepare_before_start(self._crawler.spider)


def _install_middlewares(settings: BaseSettings) -> None:
    """In the BASE setting, because a project or a spider may replace the other one outright."""
    base = settings.getdict("DOWNLOADER_MIDDLEWARES_BASE") | MIDDLEWARES
    if settings["CRAWL_REPLAY"]:
        base = {**REPLAY_MIDDLEWARES}
        cut_off_from_sites(settings)
    elif settings.getbool("CRAWL_RECORDING"):
        base |= RECORDER
    settings.set("DOWNLOADER_MIDDLEWARES_BASE", base, FINAL)


def cut_off_from_sites(settings: BaseSettings) -> None:
    """Of the project's own downloader middlewares, only the switching off of one stays."""
    own = settings.getdict("DOWNLOADER_MIDDLEWARES")
    off = {path: None for path, order in own.items() if order is None}
    settings.set("DOWNLOADER_MIDDLEWARES", off, FINAL)


def _offer_to_feed_uris(spider: Spider, settings: BaseSettings) -> None:
    """A feed's URI can name any attribute of the spider."""
    planned = settings["CRAWL_PLANNED_AT"]
    moment = (datetime.fromisoformat(planned) if planned else datetime.now(UTC)).astimezone(UTC)
    vars(spider).update(
        crawl_job_id=settings["CRAWL_JOB_ID"] or "local",
        crawl_attempt=settings["CRAWL_ATTEMPT"] or "1",
        crawl_planned_at=f"{moment:%Y-%m-%dT%H-%M-%SZ}",
    )


async def prepare_spider(spider: Spider) -> None:
    """Cookies and attributes are per process, so this is where a spider logs in."""
    if prepare := getattr(spider, "prepare_attempt", None):
        await prepare()


def _prepare_before_start(spider: Spider) -> None:
    own_start = spider.start

    async def start() -> AsyncIterator[Any]:
        await prepare_spider(spider)
        async for output in own_start():
            yield output

    if hasattr(spider, "prepare_attempt"):
        spider.start = start  # type: ignore[method-assign]


def _honour_start_requests(spider: Spider) -> None:
    """Scrapy never calls ``start_requests()``: such a spider would do nothing, and exit 0."""
    if _defined_last(type(spider), "start", "start_requests") != "start_requests":
        return
    if not hasattr(Spider, "start_requests"):  # for those that call super().start_requests()
        Spider.start_requests = _stock_start_requests  # type: ignore[attr-defined]

    async def start() -> AsyncIterator[Any]:
        for output in spider.start_requests() or ():  # type: ignore[attr-defined]
            yield output

    spider.start = start  # type: ignore[method-assign]


def _stock_start_requests(spider: Spider) -> Iterator[Request]:
    if isinstance(spider, SitemapSpider):
        return (Request(url, spider._parse_sitemap) for url in spider.sitemap_urls)
    return (Request(url, dont_filter=True) for url in spider.start_urls)


def _defined_last(cls: type, *names: str) -> str | None:
    """Which of the names the most derived class defines; the first, if it defines several."""
    return next((name for base in cls.__mro__ for name in names if name in vars(base)), None)
