"""A request that a page makes, and the rules for whether it is skipped, allowed or limited."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from scrapy.http import Headers

DATA_TYPES = ("XHR", "Fetch", "EventSource")
MEDIA_TYPES = ("Image", "Font", "Media")
ASSET_TYPES = ("Script", "Stylesheet", "Image", "Font")
UNNEEDED_TYPES = ("Icon", "Ping", "Prefetch", "CSPViolationReport", "Manifest", "TextTrack")
ICON = re.compile(r"\.(gif|ico|jpe?g|png|svg|webp)($|\?)")


class Treatment(Enum):
    SKIP = auto()
    ALLOW = auto()
    LIMIT = auto()
    ROBOTS_AND_LIMIT = auto()


@dataclass(frozen=True)
class InterceptedRequest:
    """A DevTools Fetch.requestPaused event. One comes before sending, and one with the response."""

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
    def network_id(self) -> str:
        """An id that a request shares with its redirects."""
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
        return self.kind in ASSET_TYPES and self.method == "GET"


def exact_headers(event: dict[str, Any]) -> Headers:
    """Read a Network.responseReceivedExtraInfo event. Other events drop invalid UTF-8."""
    lines = event["headers"].items()
    return Headers({name: each.encode("latin-1", "replace").split(b"\n") for name, each in lines})


def treatment_of(kind: str, *, on_site: bool, managed: bool, media: bool) -> Treatment:
    """Other sites' scripts are not limited, or one CDN would slow every site that uses it."""
    if managed and (kind in UNNEEDED_TYPES or (kind in MEDIA_TYPES and not media)):
        return Treatment.SKIP
    if kind == "Document":  # an iframe's content is never in the response
        return Treatment.SKIP if managed and not on_site else Treatment.ROBOTS_AND_LIMIT
    if not on_site:
        return Treatment.ALLOW
    if kind in DATA_TYPES:
        return Treatment.ROBOTS_AND_LIMIT
    # A project's own timeouts do not allow for a page whose every image waits for a permit.
    return Treatment.LIMIT if managed else Treatment.ALLOW
