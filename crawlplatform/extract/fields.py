"""The fields that ``extract`` adds to a page's item."""

from dataclasses import asdict
from typing import Any

from scrapy.http import Response

from crawlplatform.responses import header

EXTRACTS = ("page", "product")


def extracted_fields(extract: str, response: Response) -> dict[str, Any]:
    """Each extractor is imported on first use, so that other jobs do not pay for it."""
    content_type = header(response.headers, "Content-Type")
    if extract == "page":
        from crawlplatform.extract.page import describe_page

        return describe_page(response.url, content_type, response.body)
    if extract == "product":
        from crawlplatform.extract.product import extract_product

        body = response.body if response.status < 400 else b""
        return asdict(extract_product(response.url, content_type, body))
    return {}
