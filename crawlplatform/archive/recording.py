"""What the middlewares learn about one try of a request, for its record in the archive."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from scrapy.http import Response

if TYPE_CHECKING:
    from crawlplatform.archive.identity import RequestIdentity
    from crawlplatform.archive.index import StoredPage


@dataclass
class Recording:
    identity: "RequestIdentity"
    raw: Response | None = None
    """The response before any middleware has seen it."""
    site_body: bytes | None = None
    """Its body as the site meant it: decompressed, or taken from the archive after a 304."""
    asked_about: "StoredPage | None" = None
    """The earlier page whose validators the request has carried."""
