"""Stops a public site from steering a crawl to a private address or to a file.

A request is *trusted* if no public site can have influenced it: it is one of the spider's start
requests, or it was made before any public site was contacted. A private host and port that a
trusted request has used stay open to the crawl. With CRAWL_PUBLIC_ONLY nothing is trusted.
"""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_address

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from crawlplatform.addresses import Network, is_allowed, literal_address, refusal_message
from crawlplatform.exceptions import PrivateAddressError, RequestLostError
from crawlplatform.guard.resolver import addresses_of
from crawlplatform.ids import short_id
from crawlplatform.meta import TRUST

PORTS = {"http": 80, "https": 443, "ftp": 21}

_id_of = lru_cache(4096)(short_id)  # most of the links on a page are on other pages too


class AddressGuard:
    def __init__(self, allow_networks: Sequence[Network] = (), *, public_only: bool) -> None:
        self._networks, self._public_only = allow_networks, public_only
        self._trusted_origins: set[tuple[str, int]] = set()
        self._public_hosts: set[str] = set()
        self._trusts_all = not public_only
        """True until a site that may be public has been contacted."""

    def trusts(self, request: Request) -> bool:
        """The answer is kept in the request's meta, because another worker could not work it out.

        It is kept with the URL's id, because redirects and children inherit the meta.
        """
        url_id, stored = _id_of(request.url), request.meta.get(TRUST)
        if not stored or stored[0] != url_id:
            is_start = request.meta.get("is_start_request") and not stored
            trusted = is_start or self._trusts_all or _origin(request) in self._trusted_origins
            stored = request.meta[TRUST] = [url_id, bool(trusted)]
        return stored[1] and not self._public_only

    async def check_request(self, request: Request) -> None:
        scheme, trusted = urlparse_cached(request).scheme, self.trusts(request)
        if scheme in PORTS:
            await self.check_host(*_origin(request), trusted=trusted)
        elif scheme in ("file", "s3") and not trusted:
            raise PrivateAddressError(f"a public site may have led to this {scheme}: URL")

    async def check_host(self, host: str, port: int, *, trusted: bool | None = None) -> None:
        """Check a name in our own DNS. With a proxy we cannot see the address it connects to."""
        trusted = self._trusts_all if trusted is None else trusted
        if host in self._public_hosts or (host, port) in self._trusted_origins:
            return
        found = [host] if literal_address(host) else await addresses_of(host, self._may_connect)
        if not found and self._public_only:
            raise RequestLostError(f"{host} has no address")
        if not found:  # a proxy may still resolve it
            self._trusts_all = False
            self._public_hosts.update(() if trusted else (host,))
        else:  # if the host has a public address, its connections get only its public ones
            self.check_address(host, port, max(found, key=self._is_open), trusted=trusted)

    def check_address(
        self, host: str, port: int, address: str, *, trusted: bool | None = None
    ) -> None:
        trusted = self._trusts_all if trusted is None else trusted
        if self._is_open(address):
            self._trusts_all = False
            self._public_hosts.add(host)
        elif host not in self._public_hosts and (trusted or (host, port) in self._trusted_origins):
            self._trusted_origins.add((host, port))
        else:
            raise PrivateAddressError(refusal_message(host))

    def _may_connect(self, host: str, address: str) -> bool:
        return host not in self._public_hosts or self._is_open(address)

    def _is_open(self, address: str) -> bool:
        return is_allowed(ip_address(address), self._networks)


def _origin(request: Request) -> tuple[str, int]:
    url = urlparse_cached(request)
    try:
        return url.hostname or "", url.port or PORTS.get(url.scheme, 0)
    except ValueError:
        return url.hostname or "", 0
