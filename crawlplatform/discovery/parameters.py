"""Recognises, by their names, the parts of a URL that identify the visitor and not the page.

A tracking parameter is never sent. A session id is sent as the link has it, because some sites
need it, but it is no part of the page's identity.
"""

import re
from collections import Counter
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.utils.request import fingerprint

HAS_REAL_ID = "real_id"  # a meta key: what looks like a session id chooses the page
TRACKING = re.compile(
    r"(utm_\w+|mtm_\w+|pk_(campaign|kwd|source|medium)|[gd]clid|gclsrc|[gw]braid|gad_source|srsltid"
    r"|fbclid|igshid|msclkid|ttclid|twclid|yclid|mc_[ce]id|mkt_tok|_ga|_gl|_hsenc|_hsmi"
    r"|__hs(tc|sc|fp))(=[^;]*)?",
    re.IGNORECASE,
)
SESSION = (
    r"(jsessionid|phpsessid|aspsessionid[a-z]*|asp\.net_sessionid|cgisessid|cfid|cftoken|oscsid"
    r"|zenid|xtcsid|force_sid|jservsessionid\w*)=[^&;/?]*"
)
# These names may also be those of a store's or a conference session's id.
LIKELY_SESSION = (
    r"s=[\da-f]{32}|(sid|sess|sess(ion)?[_-]?id|session)="
    r"((?=[a-z]*+\d)(?=\d*+[a-z])[a-z\d]{20,}+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})"
)
SESSION_IN_QUERY = re.compile(rf"(amp;)?({SESSION})", re.IGNORECASE)
LIKELY_SESSION_IN_QUERY = re.compile(rf"(amp;)?({LIKELY_SESSION})", re.IGNORECASE)
SESSION_IN_PATH = re.compile(
    rf";({SESSION}|{LIKELY_SESSION})(?=[;/]|$)"
    r"|/\(([a-z]\([\w-]+\))+\)(?=/)",  # ASP.NET's /(S(...))/
    re.IGNORECASE,
)
SESSION_IN_VALUE = re.compile(r";jsessionid=[^&;]*", re.IGNORECASE)
MAY_HAVE_PARAMETERS = re.compile(r"[?;(]").search

_fingerprints: WeakKeyDictionary[Request, bytes] = WeakKeyDictionary()


def without_tracking(url: str) -> str:
    return _without(TRACKING, url) if "?" in url else url


def page_address(url: str, *, has_real_id: bool = False) -> str:
    """Return the URL without its fragment, session ids and tracking parameters."""
    url = url.partition("#")[0]
    if not MAY_HAVE_PARAMETERS(url):
        return url
    path, mark, query = url.partition("?")
    url = SESSION_IN_PATH.sub("", path) + mark + SESSION_IN_VALUE.sub("", query)
    url = _without(SESSION_IN_QUERY, _without(TRACKING, url))
    return url if has_real_id else _without(LIKELY_SESSION_IN_QUERY, url)


def with_real_ids(urls: Iterable[str]) -> set[str]:
    """Return the URLs of one page that differ only in a likely session id. A visitor has one."""
    addresses = {url: page_address(url) for url in urls if "?" in url}
    variants = {(each, page_address(url, has_real_id=True)) for url, each in addresses.items()}
    counts = Counter(address for address, variant in variants if variant != address)
    return {url for url, address in addresses.items() if counts[address] > 1}


def address_of(request: Request, url: str = "") -> str:
    return page_address(url or request.url, has_real_id=HAS_REAL_ID in request.meta)


def page_fingerprint(request: Request) -> bytes:
    """Return Scrapy's fingerprint of the request's page address."""
    if not MAY_HAVE_PARAMETERS(request.url):
        return fingerprint(request)
    if request not in _fingerprints:
        address = address_of(request)
        same = request if address == request.url else request.replace(url=address)
        _fingerprints[request] = fingerprint(same)
    return _fingerprints[request]


class PageFingerprinter:
    """For ``REQUEST_FINGERPRINTER_CLASS``."""

    fingerprint = staticmethod(page_fingerprint)


def _without(parameter: re.Pattern[str], url: str) -> str:
    path, _, query = url.partition("?")
    pairs = query.split("&")
    kept = [pair for pair in pairs if not parameter.fullmatch(pair)]
    if len(kept) == len(pairs):
        return url
    return f"{path}?{'&'.join(kept)}" if any(kept) else path
