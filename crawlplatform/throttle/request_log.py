"""One line of JSON for each request that goes to a site, when CRAWL_REQUEST_LOG is on."""

import json
import logging

from scrapy import Request
from scrapy.http import Response

from crawlplatform.cluster.rate_limiter import RequestResult
from crawlplatform.masking import mask_url
from crawlplatform.request_state import trip_of
from crawlplatform.rules.proxy import Proxy

logger = logging.getLogger("crawlplatform.requests")
logger.setLevel(logging.INFO)


def log_request(
    request: Request,
    result: Response | Exception,
    domain: str,
    receipt: RequestResult,
    proxy: Proxy | None,
) -> None:
    """Headers, bodies and the text of errors are left out, because any may hold a secret."""
    line = {
        "method": request.method,
        "url": mask_url(request.url),
        "domain": domain,
        "engine": trip_of(request).way.engine,
        "proxy": proxy.id if proxy else None,
        "status": receipt.status,
        "error": None if isinstance(result, Response) else type(result).__name__,
        "bytes": len(result.body) if isinstance(result, Response) else 0,
        "latency": round(receipt.latency, 3),
        "waited": round(receipt.waited, 3),
        "retry": request.meta.get("retry_times", 0),
    }
    logger.info("%s", json.dumps(line))
