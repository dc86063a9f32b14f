"""Shares cookies between Scrapy's jar and a browser context, byte for byte.

Chromium keeps and sends a cookie that is not UTF-8 unchanged, but its cookie API drops the invalid
bytes. So such a cookie is passed in as a Set-Cookie header, and read back from the site's headers.
"""

import base64
from collections.abc import Iterator
from email.utils import formatdate
from typing import Any
from urllib.parse import urljoin

from playwright.async_api import Page
from scrapy import Request
from scrapy.http import Headers


class PageCookies:
    def __init__(self, request: Request) -> None:
        self._url = request.url
        self._from_jar = (request.headers.get("Cookie") or b"").split(b"; ")
        self._not_utf8 = [each for each in self._from_jar if not _is_utf8(each)]
        self._not_yet_set: list[bytes] = []

    async def copy_to(self, page: Page) -> None:
        if not (wanted := {each for each in self._from_jar if each.partition(b"=")[0]}):
            return
        wanted -= {self._pair(dict(each)) for each in await page.context.cookies(self._url)}
        self._not_yet_set = [each for each in self._not_utf8 if each in wanted]
        pairs = (each.decode().partition("=") for each in wanted if _is_utf8(each))
        site = urljoin(self._url, "/")
        await page.context.add_cookies([{"name": n, "value": v, "url": site} for n, _, v in pairs])

    def take_setting_redirect(self, url: str) -> dict[str, Any] | None:
        """Return a reply for Fetch.fulfillRequest that sets the remaining cookies, if any."""
        if not self._not_yet_set:
            return None
        headers = [b"Set-Cookie: %s; Path=/" % each for each in self._not_yet_set]
        block, self._not_yet_set = b"\0".join([f"Location: {url}".encode(), *headers]), []
        return {"responseCode": 307, "binaryResponseHeaders": base64.b64encode(block).decode()}

    def note_response(self, headers: Headers) -> None:
        pairs = (each.partition(b";")[0].strip() for each in headers.getlist("Set-Cookie"))
        self._not_utf8 += [each for each in pairs if not _is_utf8(each)]

    async def copy_from(self, page: Page) -> list[bytes]:
        """Return the page's cookies as Set-Cookie values, including those that scripts set."""
        cookies = [dict(each) for each in await page.context.cookies(self._url)]
        return [self._pair(each) + "; ".join(["", *_attributes(each)]).encode() for each in cookies]

    def _pair(self, cookie: dict[str, Any]) -> bytes:
        """Return ``name=value`` as the site sent it."""
        for exact in reversed(self._not_utf8):
            name, _, value = exact.partition(b"=")
            if _is_shown_as(name, cookie["name"]) and _is_shown_as(value, cookie["value"]):
                return exact
        return f"{cookie['name']}={cookie['value']}".encode(errors="replace")


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _is_shown_as(exact: bytes, shown: str) -> bool:
    """With an invalid byte, the API may drop up to three bytes that follow it."""
    if _is_utf8(exact):
        return exact.decode() == shown
    left = iter(exact)
    return all(byte in left for byte in shown.encode("ascii", errors="ignore"))


def _attributes(cookie: dict[str, Any]) -> Iterator[str]:
    yield f"Path={cookie['path']}"
    if cookie["domain"].startswith("."):
        yield f"Domain={cookie['domain']}"
    if cookie["expires"] > 0:
        yield f"Expires={formatdate(cookie['expires'], usegmt=True)}"
    if cookie["secure"]:
        yield "Secure"
