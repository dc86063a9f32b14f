"""The one add-on that turns the platform on in any Scrapy project."""

from datetime import UTC, datetime
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings

from crawlplatform import scrapy_internals
from crawlplatform.context import Component, CrawlContext
from crawlplatform.domains import split_host
from crawlplatform.download.tls_policy import TlsPolicy
from crawlplatform.download.transfer import Transfer
from crawlplatform.engines.browser.setup import take_over_playwright
from crawlplatform.large_pages.extension import ReadsAhead
from crawlplatform.rules.user_agents import default_agent
from crawlplatform.scrapy_internals import http_client

# A priority above "cmdline", Scrapy's highest, so that neither a project nor a job can override it.
FINAL = 100
# A priority just above Scrapy's defaults, so that any other add-on overrides it, in any order.
FALLBACK = 1

# Each of these opens a port that runs whatever code it is sent.
CONSOLES = ("TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED")

DEFAULTS = {
    **dict.fromkeys(CONSOLES, False),
    "ROBOTSTXT_OBEY": True,
    "CRAWL_BROWSER_PAGES": 4,
    "CRAWL_DETECT_BLOCKS": True,
    "CRAWL_FULL_FETCH_EVERY": 14,
    "CRAWL_MAX_PAGES": 1_000_000,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 10_000,  # the domain's own limit applies instead
}
SCRAPY_ROBOTS = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
DOWNLOADER_MIDDLEWARES = {
    SCRAPY_ROBOTS: None,
    "crawlplatform.middlewares.request_state.RequestStateMiddleware": -100_000,
    "crawlplatform.middlewares.address_guard.AddressGuardMiddleware": 90,
    "crawlplatform.middlewares.robots.RobotsTxtMiddleware": 100,
    # Here it sees a response after decompression (590), and before a retry (550).
    "crawlplatform.middlewares.escalation.EscalationMiddleware": 585,
    # Of two middlewares with one number, the later sees a response first. Scrapy's is at 590 too.
    "crawlplatform.middlewares.body.BodyMiddleware": 590,
    "crawlplatform.middlewares.throttle.ThrottleMiddleware": 100_000,
    "crawlplatform.middlewares.headers.HeadersMiddleware": 100_002,
    "crawlplatform.middlewares.engine.EngineMiddleware": 100_003,
}
LOCATION = {"crawlplatform.middlewares.location.LocationMiddleware": 601}
RECORDER = {
    "crawlplatform.middlewares.conditional.ConditionalMiddleware": 99_999,
    "crawlplatform.middlewares.recorder.RecorderMiddleware": 100_004,
}
REPLAY_MIDDLEWARES = {
    "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": 50,
    "crawlplatform.middlewares.replay.ReplayMiddleware": 100,
    "scrapy.downloadermiddlewares.stats.DownloaderStats": 850,
}
SPIDER_MIDDLEWARES = {"crawlplatform.middlewares.start.StartMiddleware": 100_000}
DEFAULT_USER_AGENT = "crawlplatform.addon.DefaultUserAgent"
DOWNLOAD_HOOK = "crawlplatform.addon.DownloadHook"
LARGE_PAGE_EXTENSIONS = {
    "crawlplatform.large_pages.extension.LargePages": -100_000,
    "crawlplatform.large_pages.long_callbacks.LongCallbacks": -100_000,
}
SCRAPY_QUEUE = "scrapy.pqueues.DownloaderAwarePriorityQueue"
DOMAIN_QUEUE = "crawlplatform.domain_queue.DomainQueue"


class Addon(Component):
    def update_settings(self, settings: BaseSettings) -> None:
        settings.setdict(DEFAULTS, FALLBACK)
        settings["EXTENSIONS_BASE"][DEFAULT_USER_AGENT] = -100_000
        settings["EXTENSIONS_BASE"][DOWNLOAD_HOOK] = -100_000
        if self._bounds_pages(settings):
            settings["EXTENSIONS_BASE"].update(LARGE_PAGE_EXTENSIONS)
        take_over_playwright(settings)
        scrapy_internals.split_cookie_domains_with(split_host)
        scrapy_internals.keep_cookie_bytes()
        http_client.read_replies_tolerantly()
        http_client.wrap_tls_policy(_with_our_trust)
        _install_middlewares(settings)
        if settings["SCHEDULER_PRIORITY_QUEUE"] == SCRAPY_QUEUE and not settings["JOBDIR"]:
            priority = settings.getpriority("SCHEDULER_PRIORITY_QUEUE") or 0
            settings.set("SCHEDULER_PRIORITY_QUEUE", DOMAIN_QUEUE, priority)
        if self._crawler.spider is not None:
            _add_feed_uri_parameters(self._crawler.spider, settings)

    def _bounds_pages(self, settings: BaseSettings) -> bool:
        """A project's own spider is left as Scrapy runs it, unless it is a job's worker."""
        is_worker = settings.getbool("CRAWL_HAS_WORKER") and settings["CRAWL_JOB_ID"]
        return bool(is_worker) or isinstance(self._crawler.spider, ReadsAhead)


class DefaultUserAgent(Component):
    """Sets the default USER_AGENT, unless the project has its own HTTP download handler.

    Such a handler may choose a user agent itself, and scrapy-zyte-api does so only if the setting
    is untouched. Any add-on may install a handler, so this is an extension: Scrapy builds those
    after the add-ons, and before it freezes the settings.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        handlers = crawler.settings.getwithbase("DOWNLOAD_HANDLERS")
        if all(_is_scrapys(handlers[scheme]) for scheme in ("http", "https")):
            agent = default_agent(self._context.config.bot_name)
            crawler.settings.set("USER_AGENT", agent, FALLBACK)


class DownloadHook(Component):
    """Puts a Transfer around the download handlers, which exist only once the engine does."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        crawler.signals.connect(self._install, signals.spider_opened)

    def _install(self) -> None:
        transfer = Transfer(self._crawler, self._context.guard, self._context.trust_store)
        scrapy_internals.hook_download_handlers(self._crawler, transfer.download)


def _with_our_trust(policy: Any, crawler: Crawler) -> Any:
    """Another crawler in the same process may run without the add-on."""
    context = crawler.get_addon(CrawlContext)
    return TlsPolicy(policy, context.trust_store) if context else policy


def _is_scrapys(handler: type | str | None) -> bool:
    path = handler.__module__ if isinstance(handler, type) else handler
    return path is None or path.startswith("scrapy.")


def _install_middlewares(settings: BaseSettings) -> None:
    """Use the BASE settings, because a project or a spider may replace the ordinary ones."""
    downloader = settings.getdict("DOWNLOADER_MIDDLEWARES_BASE") | DOWNLOADER_MIDDLEWARES
    own = settings["DOWNLOADER_MIDDLEWARES"]
    if own.get(SCRAPY_ROBOTS) is not None:  # it would fetch robots.txt a second time
        own.set(SCRAPY_ROBOTS, None, FINAL)
    if settings.getbool("CRAWL_READ_LIKE_BROWSER"):
        downloader |= LOCATION
    if settings["CRAWL_REPLAY"]:
        downloader = {**REPLAY_MIDDLEWARES}
        remove_project_downloader_middlewares(settings)
    elif settings.getbool("CRAWL_RECORDING"):
        downloader |= RECORDER
    spider = settings.getdict("SPIDER_MIDDLEWARES_BASE") | SPIDER_MIDDLEWARES
    settings.set("DOWNLOADER_MIDDLEWARES_BASE", downloader, FINAL)
    settings.set("SPIDER_MIDDLEWARES_BASE", spider, FINAL)


def remove_project_downloader_middlewares(settings: BaseSettings) -> None:
    """In a replay, one of them might contact the site. Entries that turn one off are kept."""
    own = settings.getdict("DOWNLOADER_MIDDLEWARES")
    off = {path: None for path, order in own.items() if order is None}
    settings.set("DOWNLOADER_MIDDLEWARES", off, FINAL)


def _add_feed_uri_parameters(spider: Spider, settings: BaseSettings) -> None:
    """Set them as attributes of the spider, any of which a feed's URI can name."""
    planned = settings["CRAWL_PLANNED_AT"]
    moment = (datetime.fromisoformat(planned) if planned else datetime.now(UTC)).astimezone(UTC)
    vars(spider).update(
        crawl_job_id=settings["CRAWL_JOB_ID"] or "local",
        crawl_attempt=settings["CRAWL_ATTEMPT"] or "1",
        crawl_planned_at=f"{moment:%Y-%m-%dT%H-%M-%SZ}",
    )
