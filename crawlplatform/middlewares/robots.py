"""Obeys robots.txt, which is fetched once for the whole cluster.

Scrapy's own middleware lets requests through while the file loads, allows everything when it cannot
be had, reads a 404's body as rules, never reads it again, and matches whatever user agent is sent.
"""

import logging
import secrets
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response, TextResponse
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.asyncio import call_later, create_looping_call, sleep
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.httpobj import urlparse_cached

from crawlplatform.cluster.domain_backoff import is_server_failure
from crawlplatform.errors import describe
from crawlplatform.extract.robots import Robots, within_limit
from crawlplatform.throttle.domain_slot import Lane
from crawlplatform.throttle.permits import CRAWL_DELAY, permits_of
from crawlplatform.throttle.waiting import RequestLostError, lobby_of

logger = logging.getLogger(__name__)

KEEP_SECONDS = 3600
RECHECK_SECONDS = 60  # how long a process trusts its copy of the cluster's
RETRY_SECONDS = 5
LOCK_SECONDS = 10
POLL_SECONDS = 0.1
OVERDUE_SECONDS = 60
MORE_ORIGINS = 1000
MOST_REDIRECTS = 5
MAX_DOWNLOAD_BYTES = 16 * 2**20
DEFAULT_PORTS = {"http": 80, "https": 443}
OVERDUE = (
    "%s has not come for a minute. If the job's message gives no cause, see whether a downloader "
    "middleware makes a request of its own to that site. That needs the key dont_obey_robotstxt."
)

# A note starts with one of these. A file's body follows, or the cause of a failure.
FOUND, ABSENT, FAILED = b"+", b"0", b"!"


@dataclass
class Origin:
    lane: Lane = field(default_factory=Lane)
    note: bytes = b""
    robots: Robots | None = None
    """None while the file cannot be had."""
    trusted_until: float = 0
    failing_since: float | None = None

    def learn(self, note: bytes, now: float, *, bot_name: str, patience: float) -> None:
        if note.startswith(FAILED) and self.robots is None:
            self.note, self.failing_since = note, self.failing_since or now
            if now - self.failing_since >= patience:
                self.trusted_until = now + RECHECK_SECONDS
            return
        # RFC 9309 lets the last copy stand while the file is unreachable.
        if note != self.note and not note.startswith(FAILED):
            self.note, self.robots = note, Robots(note[1:], bot_name)
        self.trusted_until, self.failing_since = now + RECHECK_SECONDS, None


class RobotsTxt:
    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured
        self._crawler = crawler
        self._patience = crawler.settings.getfloat("CRAWL_ROBOTS_PATIENCE", 30)
        self._lobby = lobby_of(crawler)
        self._ledger = self._lobby.commons.ledger
        self._holder = secrets.token_hex(8)
        self._origins: dict[str, Origin] = defaultdict(Origin)
        self._room = MORE_ORIGINS

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> Response | None:
        url = urlparse_cached(request)
        if url.scheme not in DEFAULT_PORTS or request.meta.get("dont_obey_robotstxt"):
            return None
        host = url.netloc.rpartition("@")[2].lower().removesuffix(f":{DEFAULT_PORTS[url.scheme]}")
        address = f"{url.scheme}://{host}/robots.txt"
        origin = self._origins[address]
        if time.monotonic() >= origin.trusted_until:
            await self._wait_for(origin, address, request)
        if origin.robots is None:
            raise RequestLostError(f"robots.txt cannot be read ({origin.note[1:].decode()})")
        if (url.path, url.query, request.method) == ("/robots.txt", "", "GET"):
            status = 200 if origin.note.startswith(FOUND) else 404
            return TextResponse(request.url, status=status, body=origin.note[1:], flags=["cached"])
        if not origin.robots.allows(request.url):
            self._crawler.stats.inc_value("robotstxt/forbidden")
            raise IgnoreRequest("Forbidden by robots.txt")
        request.meta[CRAWL_DELAY] = origin.robots.crawl_delay
        return None

    async def _wait_for(self, origin: Origin, address: str, request: Request) -> None:
        """Hold the site's requests until its rules are known, or patience runs out."""
        domain = self._lobby.commons.rules.domain_for(request.url)
        name = self._lobby.commons.bot_name
        with self._lobby.waiting_for(domain):
            async with origin.lane.turn():
                self._forget_old_origins()
                while time.monotonic() >= origin.trusted_until:
                    self._lobby.leave_if_closing()
                    if note := await self._look_up(address, request):
                        origin.learn(note, time.monotonic(), bot_name=name, patience=self._patience)
                    if origin.failing_since:
                        self._lobby.reasons[domain] = "its robots.txt cannot be read"
                    if time.monotonic() >= origin.trusted_until:
                        await sleep(POLL_SECONDS * (5 if note else 1))

    def _forget_old_origins(self) -> None:
        """A broad crawl has any number, and the cluster still has their files."""
        if len(self._origins) > self._room:
            long_ago = time.monotonic() - RECHECK_SECONDS
            for address, origin in list(self._origins.items()):
                if origin.lane.is_idle and 0 < origin.trusted_until < long_ago:
                    del self._origins[address]
            self._room = len(self._origins) + MORE_ORIGINS

    async def _look_up(self, address: str, request: Request) -> bytes | None:
        """The cluster's note on the file, fetching it if nobody else is. None if somebody is."""
        name, consult = f"robots:{address}", self._lobby.consult
        if note := await consult(self._ledger.cache.get, name):
            return note
        if not await self._lock(name, LOCK_SECONDS):
            return None
        # The fetch waits for the domain's limit like any request, which may take long.
        renewal = create_looping_call(self._extend_lock, name, address)
        renewal.start(LOCK_SECONDS / 4, now=False)
        hint = call_later(OVERDUE_SECONDS, logger.warning, OVERDUE, address)
        try:
            # Again, since the lock's last holder may have only just written it.
            if not (note := await consult(self._ledger.cache.get, name)):
                note = await self._fetch(address, request)
                seconds = RETRY_SECONDS if note.startswith(FAILED) else KEEP_SECONDS
                await consult(self._ledger.cache.set, name, note, seconds)
            return note
        finally:
            renewal.stop()
            hint.cancel()
            await self._lock(name, 0)

    def _extend_lock(self, name: str, address: str) -> None:
        """Or let go of it, since a job that has no proxy must not hold up those that do."""
        seconds = 0 if permits_of(self._crawler).lacks_proxy(address) else LOCK_SECONDS
        if not self._lobby.outage:
            deferred_from_coro(self._lock(name, seconds))

    async def _lock(self, name: str, seconds: float) -> bool:
        with suppress(IgnoreRequest):  # closing with Redis away: the lock will expire
            return await self._lobby.consult(
                self._ledger.cache.lock, f"lock:{name}", self._holder, seconds
            )
        return False

    async def _fetch(self, address: str, cause: Request) -> bytes:
        for _ in range(MOST_REDIRECTS + 1):
            try:
                response = await self._crawler.engine.download_async(_request(address, cause))
                location = response.headers.get("Location") if response.status // 100 == 3 else None
                address = response.urljoin(location.decode("latin-1")) if location else address
            except Exception as error:
                self._lobby.leave_if_closing()  # which says nothing about the site
                return FAILED + describe(error).encode(errors="replace")
            if is_server_failure(response.status):
                return FAILED + f"HTTP {response.status}".encode()
            if response.status < 300:
                return FOUND + within_limit(response.body)
            if not location or not address.startswith(("http://", "https://")):
                break
        return ABSENT


def _request(address: str, cause: Request) -> Request:
    # Redirects are followed by hand, since a project may have turned Scrapy's off.
    flags = ("dont_obey_robotstxt", "dont_redirect", "dont_retry", "dont_cache", "allow_offsite")
    meta = {**dict.fromkeys(flags, True), "download_maxsize": MAX_DOWNLOAD_BYTES}
    if "proxy" in cause.meta:
        meta["proxy"] = cause.meta["proxy"]
    return Request(address, callback=NO_CALLBACK, meta=meta, dont_filter=True)
