"""Checks requests against robots.txt, which is fetched once for the whole cluster.

Scrapy's own middleware lets requests through while the file loads, allows everything if the fetch
fails, reads a 404's body as rules, never fetches the file again, and matches a rotated user agent.
"""

import logging
import secrets
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response, TextResponse
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.asyncio import call_later, sleep
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import CancelledError

from crawlplatform import scrapy_internals
from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.domain_backoff import is_server_failure
from crawlplatform.errors import describe
from crawlplatform.exceptions import ClosedFirstError, RequestLostError
from crawlplatform.extract.robots import Robots, truncate_robots
from crawlplatform.meta import CRAWL_DELAY, DIRECT, FETCHES_ROBOTS
from crawlplatform.rules.config import CrawlConfig
from crawlplatform.throttle.lock_renewal import LOCK_SECONDS, LockRenewal
from crawlplatform.throttle.permits import Permits
from crawlplatform.throttle.waiting import WaitingRequests
from crawlplatform.waits import FifoLock

logger = logging.getLogger(__name__)

KEEP_SECONDS = 3600
RECHECK_SECONDS = 60  # how long a process uses its copy before it reads the shared cache again
RETRY_SECONDS = 5
POLL_SECONDS = 0.1
OVERDUE_SECONDS = 60
PRUNE_EVERY_ORIGINS = 1000
MAX_REDIRECTS = 5
MAX_DOWNLOAD_BYTES = 16 * 2**20
DEFAULT_PORTS = {"http": 80, "https": 443}
OVERDUE = (
    "%s has not arrived for a minute. If the job's message gives no cause, check whether a "
    "downloader middleware makes its own request to that site. Such a request needs the meta key "
    "dont_obey_robotstxt."
)

# robots.txt is requested with the meta of the page that needs it, so that it uses the same proxy
# and download handler. Keys that start with these describe the page itself, hold its login, or
# would render the file in a browser.
PAGE_META = (
    *("_crawl_", "crawl_", "depth", "download_latency", "download_timeout", "is_start_request"),
    *("handle_httpstatus_", "redirect_", "retry_times", "http_"),
    *("playwright", "pyppeteer", "selenium", "splash", "zyte_api"),
)

# A cache entry starts with one of these. The file's body follows, or the cause of the failure.
FOUND, ABSENT, FAILED = b"+", b"0", b"!"


@dataclass
class Origin:
    """This process's copy of one robots.txt."""

    lock: FifoLock = field(default_factory=FifoLock)
    entry: bytes = b""
    robots: Robots | None = None
    """None until the file has been fetched successfully."""
    fresh_until: float = 0
    failing_since: float | None = None

    def update(self, entry: bytes, now: float, *, names: list[str], patience: float) -> None:
        if entry.startswith(FAILED) and self.robots is None:
            self.entry, self.failing_since = entry, self.failing_since or now
            if now - self.failing_since >= patience:
                self.fresh_until = now + RECHECK_SECONDS
            return
        # RFC 9309 lets the last copy stand while the file is unreachable.
        if entry != self.entry and not entry.startswith(FAILED):
            self.entry, self.robots = entry, Robots(entry[1:], names)
        self.fresh_until, self.failing_since = now + RECHECK_SECONDS, None


class RobotsRules:
    def __init__(
        self,
        crawler: Crawler,
        config: CrawlConfig,
        backend: AsyncBackend,
        waiting: WaitingRequests,
        permits: Permits,
    ) -> None:
        self._crawler, self._config, self._backend = crawler, config, backend
        self._waiting, self._permits = waiting, permits
        self._patience = crawler.settings.getfloat("CRAWL_ROBOTS_PATIENCE", 30)
        own_name = crawler.settings["ROBOTSTXT_USER_AGENT"] or crawler.settings["USER_AGENT"]
        self._names = [own_name or "", config.bot_name]
        self._holder = secrets.token_hex(8)
        self._renewal = LockRenewal(backend, self._holder)
        self._origins: dict[str, Origin] = defaultdict(Origin)
        self._prune_at = PRUNE_EVERY_ORIGINS

    async def check(self, request: Request) -> Response | None:
        """Raise if the request is forbidden. A request for robots.txt itself gets the copy."""
        url = urlparse_cached(request)
        if url.scheme not in DEFAULT_PORTS or request.meta.get("dont_obey_robotstxt"):
            return None
        host = url.netloc.rpartition("@")[2].lower().removesuffix(f":{DEFAULT_PORTS[url.scheme]}")
        address = f"{url.scheme}://{host}/robots.txt"
        origin = self._origins[address]
        if time.monotonic() >= origin.fresh_until:
            await self._refresh(origin, address, request)
        if origin.robots is None:
            raise RequestLostError(f"robots.txt cannot be read ({origin.entry[1:].decode()})")
        if (url.path, url.query, request.method) == ("/robots.txt", "", "GET"):
            status = 200 if origin.entry.startswith(FOUND) else 404
            return TextResponse(request.url, status=status, body=origin.entry[1:], flags=["cached"])
        if not origin.robots.allows(request.url):
            self._crawler.stats.inc_value("robotstxt/forbidden")
            raise IgnoreRequest("Forbidden by robots.txt")
        request.meta[CRAWL_DELAY] = origin.robots.crawl_delay
        return None

    async def _refresh(self, origin: Origin, address: str, request: Request) -> None:
        """Hold the site's requests until its rules are known, or CRAWL_ROBOTS_PATIENCE is over."""
        domain = self._config.rules.domain_for(request.url)
        with self._waiting.waiting_for(domain):
            async with origin.lock.hold():
                self._prune_origins()
                while time.monotonic() >= origin.fresh_until:
                    self._waiting.check_open(request)
                    if entry := await self._look_up(address, request):
                        await self._update(origin, entry, request)
                    if origin.failing_since:
                        self._waiting.reasons[domain] = "its robots.txt cannot be read"
                    if time.monotonic() >= origin.fresh_until:
                        await sleep(POLL_SECONDS * (5 if entry else 1))

    async def _update(self, origin: Origin, entry: bytes, request: Request) -> None:
        before = origin.robots
        origin.update(entry, time.monotonic(), names=self._names, patience=self._patience)
        if origin.robots is not before:
            parser_class = load_object(self._crawler.settings["ROBOTSTXT_PARSER"])
            parser = build_from_crawler(parser_class, self._crawler, entry[1:])
            await self._crawler.signals.send_catch_log_async(
                signals.robots_parsed, robotparser=parser, request=request
            )

    def _prune_origins(self) -> None:
        """Drop old copies, of which a broad crawl has many. The shared cache still has them."""
        if len(self._origins) > self._prune_at:
            long_ago = time.monotonic() - RECHECK_SECONDS
            for address, origin in list(self._origins.items()):
                if not origin.lock.is_locked and 0 < origin.fresh_until < long_ago:
                    del self._origins[address]
            self._prune_at = len(self._origins) + PRUNE_EVERY_ORIGINS

    async def _look_up(self, address: str, request: Request) -> bytes | None:
        """Read the shared cache, or fetch the file. Return None if another process is fetching."""
        key = f"robots:{address}"
        if scrapy_internals.has_own_proxy(request):  # its errors must not affect other jobs
            key += f" {self._config.job}"
        entry, has_lock = await self._backend.call(self._read_or_lock, key)
        if not has_lock:
            return entry
        # The fetch waits for the domain's limit like any request, which may take long.
        # A job that has no working proxy releases the lock, so as not to hold up jobs that do.
        lacks_proxy = partial(self._permits.lacks_proxy, address)
        warning = call_later(OVERDUE_SECONDS, logger.warning, OVERDUE, address)
        try:
            with self._renewal.keeping(_lock_name(key), lacks_proxy):
                entry = await self._fetch(address, request)
            return entry
        finally:
            warning.cancel()
            with suppress(ClosedFirstError):  # closing while Redis is down: the lock will expire
                await self._backend.call(self._write_and_unlock, key, entry)

    # These two block. Each makes several calls, because a trip to a thread costs more than a call.

    def _read_or_lock(self, key: str) -> tuple[bytes | None, bool]:
        """Return the entry, or else whether this process now has the lock to fetch it."""
        cache = self._backend.cache
        if (entry := cache.get(key)) or not self._lock(key, LOCK_SECONDS):
            return entry, False
        if entry := cache.get(key):  # the lock's last holder has written it since the first read
            self._lock(key, 0)
        return entry, not entry

    def _write_and_unlock(self, key: str, entry: bytes | None) -> None:
        if entry:
            seconds = RETRY_SECONDS if entry.startswith(FAILED) else KEEP_SECONDS
            self._backend.cache.set(key, entry, seconds)
        self._lock(key, 0)

    def _lock(self, key: str, seconds: float) -> bool:
        return self._backend.cache.lock(_lock_name(key), self._holder, seconds)

    async def _fetch(self, address: str, page: Request) -> bytes:
        count = self._crawler.stats.inc_value  # under the names of Scrapy's own middleware
        for _ in range(MAX_REDIRECTS + 1):
            count("robotstxt/request_count")
            try:
                response = await self._crawler.engine.download_async(_request(address, page))
                location = response.headers.get("Location") if response.status // 100 == 3 else None
                address = response.urljoin(location.decode("latin-1")) if location else address
            except CancelledError:  # neither this nor the spider's closing is the site's failure
                raise
            except Exception as error:
                self._waiting.check_open(page)
                count(f"robotstxt/exception_count/{type(error)}")
                return FAILED + describe(error).encode(errors="replace")
            count("robotstxt/response_count")
            count(f"robotstxt/response_status_count/{response.status}")
            if is_server_failure(response.status) or response.status == 407:  # 407 is a proxy's
                return FAILED + f"HTTP {response.status}".encode()
            if response.status < 300:
                return FOUND + truncate_robots(response.body)
            if not location or not address.startswith(("http://", "https://")):
                break
        return ABSENT


def _lock_name(key: str) -> str:
    return f"lock:{key}"


def _request(address: str, page: Request) -> Request:
    # _fetch follows redirects itself, because a project may have turned Scrapy's off.
    flags = ("dont_obey_robotstxt", "dont_redirect", "dont_retry", "dont_cache", "allow_offsite")
    meta = {key: value for key, value in page.meta.items() if not str(key).startswith(PAGE_META)}
    meta |= {**dict.fromkeys(flags, True), "download_maxsize": MAX_DOWNLOAD_BYTES}
    # A closing spider needs robots.txt only if the page is sent.
    meta |= {FETCHES_ROBOTS: True, DIRECT: page.meta.get(DIRECT, False)}
    # After a redirect, the proxy's login is no longer in the meta but in this header.
    login = page.headers.getlist("Proxy-Authorization") if page.meta.get("proxy") else []
    headers = {"Proxy-Authorization": login} if login else {}
    return Request(address, NO_CALLBACK, headers=headers, meta=meta, dont_filter=True)
