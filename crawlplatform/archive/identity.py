"""What makes a request in a replay the same as one in the job that is replayed."""

from dataclasses import dataclass, replace
from typing import Self

from scrapy import Request
from w3lib.url import canonicalize_url

from crawlplatform.archive.secrecy import conceal_url, is_secret, without_passwords
from crawlplatform.frontier.ids import short_id
from crawlplatform.spiders import TASK

INCIDENTAL_HEADERS = (b"Referer", b"User-Agent")


@dataclass(frozen=True)
class Identity:
    key: str
    """This must match. One URL may give each shop branch's prices, by the session that asks."""
    variant: str
    """Of its headers and cookies. It must match only if the archive has the key with several."""

    @classmethod
    def of(cls, request: Request) -> Self:
        """Before any downloader middleware has changed it."""
        headers = [
            (name, values)
            for name, values in sorted(request.headers.items())
            if name not in INCIDENTAL_HEADERS and not (values and values[0].startswith(b"Basic "))
        ]
        return cls(_key(request), short_id(headers, _cookies(request)))

    def redirected(self, request: Request) -> Self:
        return replace(self, key=_key(request))


def _key(request: Request) -> str:
    url, body = canonicalize_url(conceal_url(request.url)), without_passwords(request.body)
    cookies = [pair for pair in _cookies(request) if not is_secret(pair[0])]
    task = getattr(request.meta.get(TASK), "key", None)
    return short_id(request.method, url, body, request.meta.get("cookiejar"), cookies, task)


def _cookies(request: Request) -> list[tuple[str, str]]:
    given = request.cookies
    pairs = given.items() if isinstance(given, dict) else ((c["name"], c["value"]) for c in given)
    return sorted((str(name), str(value)) for name, value in pairs)
