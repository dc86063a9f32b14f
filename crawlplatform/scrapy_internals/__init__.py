"""Every use of the private parts of Scrapy, Twisted, scrapy-redis and scrapy-playwright.

None of these has a public equivalent. Each has a contract test, which names what broke when one of
those libraries changes. ruff refuses access to private attributes outside this package.
"""

import logging
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.core.downloader import Slot
from scrapy.core.downloader.handlers.http11 import TunnelError, _ScrapyAgent
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.http import TextResponse
from scrapy.http.cookies import WrappedRequest, WrappedResponse
from scrapy.spiders import SitemapSpider

from crawlplatform.scrapy_internals.metering import Meter, MeteredPool

# HttpProxyMiddleware sets this meta key if the proxy came from http_proxy or https_proxy.
PROXY_FROM_ENVIRONMENT = "_scheme_proxy"

# The engine


def is_closing(crawler: Crawler) -> bool:
    slot = crawler.engine._slot
    return slot is None or slot.closing is not None


def is_in_progress(crawler: Crawler, request: Request) -> bool:
    slot = crawler.engine._slot
    return slot is not None and request in slot.inprogress


def wake_engine(crawler: Crawler) -> None:
    """Make the engine ask its scheduler for requests now, and not at its next 5 s poll."""
    slot = crawler.engine._slot
    if slot is not None and slot.closing is None:
        slot.nextcall.schedule()


def skip_start(crawler: Crawler) -> None:
    """Stop the engine from running the spider's ``start()``. Call it in a scheduler's ``open``."""
    crawler.engine._start = None


async def start_output(crawler: Crawler) -> AsyncIterator[Any]:
    """Return the output of the spider's ``start()``, after the spider middlewares."""
    output = await crawler.engine.scraper.spidermw.process_start()
    assert output is not None
    return output


async def process_start_item(crawler: Crawler, item: Any) -> None:
    await crawler.engine.scraper.start_itemproc_async(item, response=None)


def add_scraper_room(crawler: Crawler, change: int) -> None:
    """Change how many bytes callbacks may hold before the engine stops sending requests."""
    assert crawler.engine.scraper.slot is not None
    crawler.engine.scraper.slot.max_active_size += change


# The downloader


def add_concurrency(crawler: Crawler, change: int) -> None:
    """Change how many requests the engine lets into the downloader (CONCURRENT_REQUESTS)."""
    crawler.engine.downloader.total_concurrency += change


def downloader_slot(crawler: Crawler, request: Request) -> Slot:
    """Return the slot that holds the project's delay and concurrency, creating it if needed."""
    return crawler.engine.downloader._get_slot(request)[1]


def unqueue_download(crawler: Crawler, request: Request) -> None:
    """Remove a cancelled request from its slot's queue, from which Scrapy would still send it."""
    queue = downloader_slot(crawler, request).queue
    for entry in [entry for entry in queue if entry[0] is request]:
        queue.remove(entry)


def is_transferring(crawler: Crawler, request: Request) -> bool:
    """Scrapy lets a transfer run to its end even when its caller was cancelled."""
    return request in downloader_slot(crawler, request).transferring


def has_own_proxy(request: Request) -> bool:
    """Whether the project set the request's proxy, or set it to None."""
    return "proxy" in request.meta and PROXY_FROM_ENVIRONMENT not in request.meta


def is_tunnel_error(error: Exception) -> bool:
    return isinstance(error, TunnelError)


def is_tunnel_login_error(error: object) -> bool:
    return "'status': 407" in str(error)


# Hooks. Each is called with the original method, followed by that method's arguments.

Hook = Callable[..., Any]


def hook_direct_downloads(crawler: Crawler, hook: Hook) -> None:
    """``hook(original, request)`` sees downloads that bypass the scheduler, such as images."""
    _wrap(crawler.engine, "download_async", hook)


def hook_downloader_middlewares(crawler: Crawler, hook: Hook) -> None:
    """``hook(original, download, request)`` runs around the whole chain of middlewares."""
    _wrap(crawler.engine.downloader.middleware, "download_async", hook)


def hook_download_handlers(crawler: Crawler, hook: Hook) -> None:
    """``hook(original, request)`` runs around the download handler, past every middleware."""
    _wrap(crawler.engine.downloader.handlers, "download_request_async", hook)


def hook_http11_requests(hook: Hook) -> None:
    """``hook(original, request)`` runs as Scrapy's HTTP/1.1 handler builds each request.

    It applies to the whole process, and to handlers that extend or wrap Scrapy's. The original has
    read the request's proxy and headers by the time that it returns its Deferred. It takes a
    ``Meter`` for the request's connection as an optional second argument.
    """
    original = _ScrapyAgent.download_request

    def download(agent: Any, request: Request, meter: Meter | None = None) -> Any:
        if meter:
            agent._pool = MeteredPool(agent._pool, meter)
        return original(agent, request)

    def download_request(agent: _ScrapyAgent, request: Request) -> Any:
        return hook(partial(download, agent), request)

    _ScrapyAgent.download_request = download_request  # type: ignore[method-assign,assignment]


def hook_downloader_output(crawler: Crawler, hook: Hook) -> None:
    """``hook(original, result, request)`` sees each scheduled request's result.

    The result is a response, a failure or another request. The original returns a Deferred that
    fires when the result's last item has left the pipelines.
    """
    _wrap(crawler.engine, "_handle_downloader_output", hook)


def hook_callbacks(crawler: Crawler, hook: Hook) -> None:
    """``hook(original, result, request)`` runs around each callback and errback."""
    _wrap(crawler.engine.scraper, "call_spider_async", hook)


def hook_spider_output(crawler: Crawler, hook: Hook) -> None:
    """``hook(original, output, result)`` sees all that a callback or an errback yields."""
    _wrap(crawler.engine.scraper, "_process_spidermw_output_async", hook)


def hook_media_pipeline(pipeline: Any, look_up: Hook, persist: Hook) -> None:
    """``look_up(original, request, info, item=)`` sees whether a file is already in the store.

    ``persist(original, path, buf, info, ...)`` sees each file that is written to the store.
    """
    _wrap(pipeline, "media_to_download", look_up)
    _wrap(pipeline.store, "persist_file", persist)


def local_media_pipelines(crawler: Crawler) -> list[Any]:
    """Return the files and images pipelines whose store is a folder."""
    if not (files := sys.modules.get("scrapy.pipelines.files")):  # most crawls never import it
        return []
    return [
        each
        for each in crawler.engine.scraper.itemproc.middlewares
        if isinstance(each, files.FilesPipeline) and isinstance(each.store, files.FSFilesStore)
    ]


def _wrap(owner: object, method: str, hook: Hook) -> None:
    setattr(owner, method, partial(hook, getattr(owner, method)))


# Spiders and cookies


def restore_start_requests() -> None:
    """Give ``Spider`` its removed ``start_requests()`` back, for spiders that call ``super()``."""

    def start_requests(spider: Spider) -> Iterator[Request]:
        if isinstance(spider, SitemapSpider):
            return (Request(url, spider._parse_sitemap) for url in spider.sitemap_urls)
        return (Request(url, dont_filter=True) for url in spider.start_urls)

    if not hasattr(Spider, "start_requests"):
        Spider.start_requests = start_requests  # type: ignore[attr-defined]


def set_selector(response: TextResponse, selector: Any) -> None:
    """Replace the selector that the response's ``css`` and ``xpath`` use. None makes a new one."""
    response._cached_selector = selector


def split_cookie_domains_with(split: Any) -> None:
    """Scrapy's own tldextract instance would download the suffix list at the first cookie."""
    cookies._split_domain = split


def keep_cookie_bytes() -> None:
    """Scrapy's jar would replace each byte of a cookie that is not UTF-8 with U+FFFD."""

    def get_all(wrapper: WrappedResponse, name: str, default: Any = None) -> list[str]:
        values = wrapper.response.headers.getlist(name)
        return [value.decode(errors="surrogateescape") for value in values]

    def add_header(wrapper: WrappedRequest, name: str, value: str) -> None:
        wrapper.request.headers.appendlist(name, [value.encode(errors="surrogateescape")])

    WrappedResponse.get_all = get_all  # type: ignore[method-assign,assignment]
    WrappedRequest.add_unredirected_header = add_header  # type: ignore[method-assign,assignment]


# Log records

ERROR_LOGGERS = ("scrapy.utils.signal", "scrapy.core.engine", "scrapy.extensions.feedexport")
SETTINGS_LOGGER = "scrapy.crawler"
SECRET_SETTING = re.compile(
    r"^([ {]'\w*(?:PASS|SECRET|TOKEN|KEY)\w*': )(?s:.*?)(?=,\n '|}\Z)", re.M
)
NEEDS_LIBRARY = re.compile(r"requires installing|missing \S+ library|No module named")
PASSWORD_IN_URL = re.compile(r"(://[^/:@\s]*:)[^@\s]+@")


class ErrorSource(Enum):
    """A part of a crawl whose errors Scrapy only logs."""

    FEED = auto()
    CLOSING_PIPELINE = auto()
    SIGNAL_HANDLER = auto()


def source_of_error(record: logging.LogRecord) -> ErrorSource | None:
    """Classify a record of one of the ``ERROR_LOGGERS``."""
    if record.levelno < logging.ERROR:
        return None
    if record.name.endswith("feedexport") or "FeedExporter" in record.getMessage():
        return ErrorSource.FEED
    if record.msg == "Scraper close failure":
        return ErrorSource.CLOSING_PIPELINE
    return ErrorSource.SIGNAL_HANDLER if record.name.endswith("signal") else None


def component_without_library(record: logging.LogRecord) -> str:
    """Return the explanation in a record that says that a component lacks a library, or ""."""
    is_disabling = record.name == "scrapy.middleware" and str(record.msg).startswith("Disabled ")
    if not (is_disabling and isinstance(record.args, dict)):
        return ""
    explanation = str(record.args.get("eargs"))
    return explanation if NEEDS_LIBRARY.search(explanation) else ""


def mask_logged_settings() -> None:
    """Scrapy logs every setting that differs from its default, passwords included."""

    def mask(record: logging.LogRecord) -> bool:
        if isinstance(record.args, dict) and isinstance(dump := record.args.get("settings"), str):
            dump = PASSWORD_IN_URL.sub(r"\1***@", SECRET_SETTING.sub(r"\1'***'", dump))
            record.args = {"settings": dump}
        return True

    logging.getLogger(SETTINGS_LOGGER).addFilter(mask)


# scrapy-redis and scrapy-playwright


def stop_popping_start_urls(crawler: Crawler, redis_spider: Any) -> None:
    redis_spider.fetch_data = lambda *_: []
    crawler.signals.disconnect(redis_spider.spider_idle, signals.spider_idle)


def start_playwright_driver(handler: Any) -> Awaitable[None]:
    return handler._launch()  # type: ignore[no-any-return]


def start_playwright_browser(handler: Any) -> Awaitable[None]:
    return handler._maybe_launch_browser()  # type: ignore[no-any-return]


def lift_playwright_context_limit(handler: Any) -> None:
    """At PLAYWRIGHT_MAX_CONTEXTS, scrapy-playwright would wait for ever for a free context."""
    vars(handler).pop("context_semaphore", None)
