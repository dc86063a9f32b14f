"""Recognises the parts of a URL that identify the visitor, and not the page.

A tracking parameter is never sent. A session id is sent as the link has it, because some sites
need it, but it is no part of the page's identity.
"""

import re
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.utils.request import fingerprint

TRACKING = re.compile(
    r"(utm_\w+|mtm_\w+|pk_(campaign|kwd|source|medium)|[gd]clid|gclsrc|[gw]braid|gad_source|srsltid"
    r"|fbclid|igshid|msclkid|ttclid|twclid|yclid|mc_[ce]id|mkt_tok|_ga|_gl|_hsenc|_hsmi"
    r"|__hs(tc|sc|fp))(=.*)?",
    re.IGNORECASE,
)
# Names such as "sid" may also be a story's or a conference session's id, so their value decides.
SESSION = (
    r"(jsessionid|phpsessid|aspsessionid[a-z]*|asp\.net_sessionid|cgisessid|cfid|cftoken|oscsid"
    r"|zenid|xtcsid|force_sid|jservsessionid\w*)=[^&;/?]*"
    r"|(s|sid|sess|sess(ion)?[_-]?id|session)=(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20,}+"
)
SESSION_IN_QUERY = re.compile(rf"(amp;)?({SESSION})", re.IGNORECASE)
SESSION_IN_PATH = re.compile(
    rf";({SESSION})(?=[;/]|$)|/\(([a-z]\([\w-]+\))+\)(?=/)",  # the second is ASP.NET's /(S(...))/
    re.IGNORECASE,
)
SESSION_IN_VALUE = re.compile(r";jsessionid=[^&;]*", re.IGNORECASE)
MAY_HAVE_PARAMETERS = re.compile(r"[?;(]").search

_fingerprints: WeakKeyDictionary[Request, bytes] = WeakKeyDictionary()


def without_tracking(url: str) -> str:
    return _without(TRACKING, url) if "?" in url else url


def page_address(url: str) -> str:
    """Return the URL without its fragment, session ids and tracking parameters."""
    url = url.partition("#")[0]
    if not MAY_HAVE_PARAMETERS(url):
        return url
    path, mark, query = url.partition("?")
    url = SESSION_IN_PATH.sub("", path) + mark + SESSION_IN_VALUE.sub("", query)
    return _without(SESSION_IN_QUERY, _without(TRACKING, url))


def _without(parameter: re.Pattern[str], url: str) -> str:
    path, _, query = url.partition("?")
    pairs = query.split("&")
    kept = [pair for pair in pairs if not parameter.fullmatch(pair)]
    if len(kept) == len(pairs):
        return url
    return f"{path}?{'&'.join(kept)}" if any(kept) else path


def page_fingerprint(request: Request) -> bytes:
    """Return Scrapy's fingerprint of the request's page address."""
    if not MAY_HAVE_PARAMETERS(request.url):
        return fingerprint(request)
    if request not in _fingerprints:
        address = page_address(request.url)
        same = request if address == request.url else request.replace(url=address)
        _fingerprints[request] = fingerprint(same)
    return _fingerprints[request]


class PageFingerprinter:
    """For ``REQUEST_FINGERPRINTER_CLASS``."""

    fingerprint = staticmethod(page_fingerprint)
