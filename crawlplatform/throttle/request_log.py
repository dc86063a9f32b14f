"""Logs one line of JSON for each request that is sent to a site, if CRAWL_REQUEST_LOG is on."""

import json
import logging

from scrapy import Request
from scrapy.http import Response

from crawlplatform.cluster.rate_limiter import RequestResult
from crawlplatform.masking import mask_url
from crawlplatform.request_state import state_of
from crawlplatform.rules.proxy import Proxy

logger = logging.getLogger("crawlplatform.requests")
logger.setLevel(logging.INFO)


def log_request(
    request: Request,
    outcome: Response | Exception,
    domain: str,
    result: RequestResult,
    proxy: Proxy | None,
) -> None:
    """Headers, bodies and the text of errors are left out, because any may hold a secret."""
    line = {
        "method": request.method,
        "url": mask_url(request.url),
        "domain": domain,
        "engine": state_of(request).method.engine,
        "proxy": proxy.id if proxy else None,
        "status": result.status,
        "error": None if isinstance(outcome, Response) else type(outcome).__name__,
        "bytes": len(outcome.body) if isinstance(outcome, Response) else 0,
        "latency": round(result.latency, 3),
        "waited": round(result.waited, 3),
        "retry": request.meta.get("retry_times", 0),
    }
    logger.info("%s", json.dumps(line))
