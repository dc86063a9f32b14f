"""The fields that ``extract`` adds to a page's item."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

from scrapy.http import Response

from crawlplatform.responses import header

CONTENT_FORMATS = ("text", "markdown")
EXTRACTS = ("page", "product", *CONTENT_FORMATS)


@dataclass
class Extracted:
    fields: dict[str, Any] = field(default_factory=dict)
    limit: str = ""
    """The limit that left a part of the page unread, if one did."""


def extract_fields(extracts: Collection[str], response: Response) -> Extracted:
    """Each extractor is imported on first use, so that other jobs do not pay for it."""
    found, content_type = Extracted(), header(response.headers, "Content-Type")
    body = response.body if response.status < 400 else b""
    if "page" in extracts:
        from crawlplatform.extract.page import describe_page

        found.fields |= describe_page(response.url, content_type, response.body)
    if "product" in extracts:
        from crawlplatform.extract.product.combine import read_product

        product, limit = read_product(response.url, content_type, body)
        found.fields |= asdict(product)
        found.limit = limit and f"a product page's {limit}"
    if formats := [name for name in CONTENT_FORMATS if name in extracts]:
        from crawlplatform.extract.content.main import read_content

        content, limit = read_content(response.url, content_type, body, formats)
        found.fields |= content
        found.limit = found.limit or (limit and f"a page's {limit}")
    return found
