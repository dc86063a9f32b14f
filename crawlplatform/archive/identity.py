"""What makes a request in a replay the same as one in the job that is replayed."""

import re
from dataclasses import dataclass, replace
from typing import Self

from scrapy import Request
from w3lib.url import canonicalize_url

from crawlplatform.archive.redaction import conceal_url, is_secret, without_passwords
from crawlplatform.ids import short_id
from crawlplatform.meta import TASK

INCIDENTAL = ("referer", "user-agent", "accept-encoding", "connection", "cache-control", "pragma")
# Their values may be new in each run, and still ask for the same page.
FLEETING = re.compile(r"date|time|nonce|trace|correlation|request-?id|^sec-")


@dataclass(frozen=True)
class Identity:
    key: str
    """This must match. One URL may give each shop branch's prices, by the session that asks."""
    variant: str
    """Of its tokens and the like. It must match only where they tell requests apart."""
    context: str = ""
    """The part of the key that a redirect keeps."""

    @classmethod
    def of(cls, request: Request) -> Self:
        """Before any downloader middleware has changed it."""
        pairs = [*_headers(request), *_cookies(request)]
        steady = [pair for pair in pairs if not (is_secret(pair[0]) or FLEETING.search(pair[0]))]
        # A password could be guessed from a digest.
        tokens = [pair for pair in pairs if not pair[1].startswith("Basic ")]
        context = short_id(steady)
        return cls(short_id(_place(request), context), short_id(tokens), context)

    def redirected(self, request: Request) -> Self:
        return replace(self, key=short_id(_place(request), self.context))


def _place(request: Request) -> str:
    url, body = canonicalize_url(conceal_url(request.url)), without_passwords(request.body)
    task = getattr(request.meta.get(TASK), "key", None)
    return short_id(request.method, url, body, request.meta.get("cookiejar"), task)


def _headers(request: Request) -> list[tuple[str, str]]:
    pairs = (
        (name.decode("latin-1").lower(), b",".join(values).decode("latin-1"))
        for name, values in request.headers.items()
    )
    return sorted(pair for pair in pairs if pair[0] not in INCIDENTAL)


def _cookies(request: Request) -> list[tuple[str, str]]:
    given = request.cookies
    pairs = given.items() if isinstance(given, dict) else ((c["name"], c["value"]) for c in given)
    return sorted((str(name), str(value)) for name, value in pairs)
