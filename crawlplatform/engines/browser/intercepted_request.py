"""One request that a page makes, and what the rules make of it."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from scrapy.http import Headers

DATA = ("XHR", "Fetch", "EventSource")
PICTURES = ("Image", "Font", "Media")
ASSETS = ("Script", "Stylesheet", "Image", "Font")
NEEDLESS = ("Icon", "Ping", "Prefetch", "CSPViolationReport", "Manifest", "TextTrack")
ICON = re.compile(r"\.(gif|ico|jpe?g|png|svg|webp)($|\?)")


class Treatment(Enum):
    SKIP = auto()
    FREE = auto()
    LIMIT = auto()
    ROBOTS_AND_LIMIT = auto()


@dataclass(frozen=True)
class Hop:
    """The DevTools protocol's Fetch.requestPaused, which comes before it is sent and after."""

    event: dict[str, Any]

    @property
    def url(self) -> str:
        return str(self.event["request"]["url"])

    @property
    def method(self) -> str:
        return str(self.event["request"]["method"])

    @property
    def kind(self) -> str:
        kind = str(self.event["resourceType"])
        return "Icon" if kind == "Other" and ICON.search(self.url) else kind

    @property
    def chain(self) -> str:
        """The same for a request and its redirects."""
        return str(self.event.get("networkId") or self.event["requestId"])

    @property
    def status(self) -> int | None:
        return self.event.get("responseStatusCode")

    @property
    def error(self) -> str:
        return str(self.event.get("responseErrorReason", ""))

    @property
    def response_headers(self) -> Headers:
        headers = Headers()
        for each in self.event.get("responseHeaders", ()):
            headers.appendlist(each["name"], each["value"].encode(errors="replace"))
        return headers

    @property
    def is_asset(self) -> bool:
        return self.kind in ASSETS and self.method == "GET"


def treatment_of(kind: str, *, on_site: bool, managed: bool, pictures: bool) -> Treatment:
    """Other sites' scripts are free, or one CDN's limit would hold up every site that uses it."""
    if managed and (kind in NEEDLESS or (kind in PICTURES and not pictures)):
        return Treatment.SKIP
    if kind == "Document":  # a frame's content is never part of the page's
        return Treatment.SKIP if managed and not on_site else Treatment.ROBOTS_AND_LIMIT
    if not on_site:
        return Treatment.FREE
    if kind in DATA:
        return Treatment.ROBOTS_AND_LIMIT
    # A project's own timeouts were not written for a page whose every picture waits its turn.
    return Treatment.LIMIT if managed else Treatment.FREE
