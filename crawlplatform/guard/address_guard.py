"""Keeps a public site from steering a crawl to a private address, or to a file.

A request is *trusted* if no public site can have had a hand in it: it is one of the spider's first,
or it was made before any was asked. A private host and port that a trusted request has gone to are
the crawl's *own*, and stay open to it. With CRAWL_PUBLIC_ONLY nothing is trusted.
"""

from ipaddress import ip_address
from typing import Self
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.utils.httpobj import urlparse_cached

from crawlplatform.addresses import is_open, literal_address, refusal
from crawlplatform.cluster.commons import commons_of
from crawlplatform.guard.resolver import addresses_of
from crawlplatform.ids import short_id
from crawlplatform.throttle.waiting import RequestLostError

# A meta key. It names its URL, since meta is copied to redirects and often to children.
TRUST = "_crawl_trust"
PORTS = {"http": 80, "https": 443, "ftp": 21}


class PrivateAddressError(RequestLostError):
    pass


class Guard:
    def __init__(self, crawler: Crawler) -> None:
        self._networks = commons_of(crawler).allow_networks
        self._strict = crawler.settings.getbool("CRAWL_PUBLIC_ONLY")
        self._own: set[tuple[str, int]] = set()
        self._public: set[str] = set()
        self._innocent = not self._strict
        """No site that may be a public one has been asked yet."""

    def trusts(self, request: Request) -> bool:
        """Decided once, where the request is made: another worker would not know."""
        label, earlier = short_id(request.url), request.meta.get(TRUST)
        if not earlier or earlier[0] != label:
            first = request.meta.get("is_start_request") and not earlier
            trusted = bool(first or self._innocent or _origin(request) in self._own)
            earlier = request.meta[TRUST] = [label, trusted]
        return earlier[1] and not self._strict

    async def check(self, host: str, port: int, *, trusted: bool) -> None:
        """By DNS, which is all that can be done for a request that goes through a proxy."""
        if host in self._public or (host, port) in self._own:
            return
        found = [host] if literal_address(host) else await addresses_of(host, self._may_connect)
        if not found and self._strict:
            raise RequestLostError(f"{host} has no address")
        if not found:  # a proxy may yet find it
            self._innocent = False
            self._public.update(() if trusted else (host,))
        else:  # whose connections then get only its public addresses, if it has any
            self.admit(host, port, max(found, key=self._is_open), trusted=trusted)

    def admit(self, host: str, port: int, address: str, *, trusted: bool | None = None) -> None:
        trusted = self._innocent if trusted is None else trusted
        if self._is_open(address):
            self._innocent = False
            self._public.add(host)
        elif host not in self._public and (trusted or (host, port) in self._own):
            self._own.add((host, port))
        else:
            raise PrivateAddressError(refusal(host))

    async def check_for_proxy(self, host: str, port: int) -> None:
        await self.check(host, port, trusted=self._innocent)

    def _may_connect(self, host: str, address: str) -> bool:
        return host not in self._public or self._is_open(address)

    def _is_open(self, address: str) -> bool:
        return is_open(ip_address(address), self._networks)


_by_crawler: WeakKeyDictionary[Crawler, Guard] = WeakKeyDictionary()


def guard_of(crawler: Crawler) -> Guard:
    if crawler not in _by_crawler:
        _by_crawler[crawler] = Guard(crawler)
    return _by_crawler[crawler]


class GuardMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._guard = guard_of(crawler)
        crawler.signals.connect(self._scheduled, signals.request_scheduled)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        scheme, trusted = urlparse_cached(request).scheme, self._guard.trusts(request)
        if scheme in PORTS:
            await self._guard.check(*_origin(request), trusted=trusted)
        elif scheme in ("file", "s3") and not trusted:
            raise PrivateAddressError(f"a public site may have led to this {scheme}: URL")

    def _scheduled(self, request: Request) -> None:
        self._guard.trusts(request)


def _origin(request: Request) -> tuple[str, int]:
    url = urlparse_cached(request)
    try:
        return url.hostname or "", url.port or PORTS.get(url.scheme, 0)
    except ValueError:
        return url.hostname or "", 0
