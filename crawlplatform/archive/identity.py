"""Identifies a request, so that a replay can match it to one in the original job."""

import re
from dataclasses import dataclass, replace
from typing import Self

from scrapy import Request
from w3lib.url import canonicalize_url

from crawlplatform.archive.redaction import is_secret, redact_url, without_passwords
from crawlplatform.ids import short_id
from crawlplatform.meta import TASK

IGNORED_HEADERS = (
    "referer",
    "user-agent",
    "accept-encoding",
    "connection",
    "cache-control",
    "pragma",
)
# Headers and cookies with these names may change between runs and still get the same page.
VOLATILE = re.compile(r"date|time|nonce|trace|correlation|request-?id|^sec-")


@dataclass(frozen=True)
class RequestIdentity:
    key: str
    """Must match. It covers the session too, since one URL may give each session other prices."""
    variant: str
    """A digest of the tokens and the like. It must match only if one key has several variants."""
    context: str = ""  # the part of the key that a redirect keeps

    @classmethod
    def of(cls, request: Request) -> Self:
        """Call this before any downloader middleware has changed the request."""
        pairs = [*_headers(request), *_cookies(request)]
        stable = [pair for pair in pairs if not (is_secret(pair[0]) or VOLATILE.search(pair[0]))]
        # A password could be guessed from a digest.
        tokens = [pair for pair in pairs if not pair[1].startswith("Basic ")]
        context = short_id(stable)
        return cls(short_id(_target(request), context), short_id(tokens), context)

    def redirected(self, request: Request) -> Self:
        return replace(self, key=short_id(_target(request), self.context))


def _target(request: Request) -> str:
    url, body = canonicalize_url(redact_url(request.url)), without_passwords(request.body)
    task = getattr(request.meta.get(TASK), "key", None)
    return short_id(request.method, url, body, request.meta.get("cookiejar"), task)


def _headers(request: Request) -> list[tuple[str, str]]:
    pairs = (
        (name.decode("latin-1").lower(), b",".join(values).decode("latin-1"))
        for name, values in request.headers.items()
    )
    return sorted(pair for pair in pairs if pair[0] not in IGNORED_HEADERS)


def _cookies(request: Request) -> list[tuple[str, str]]:
    given = request.cookies
    pairs = given.items() if isinstance(given, dict) else ((c["name"], c["value"]) for c in given)
    return sorted((str(name), str(value)) for name, value in pairs)
