"""Tells the job what a site's crawl left out."""

import logging

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.spidermiddlewares.httperror import HttpError

from crawlplatform.exceptions import RequestLostError
from crawlplatform.masking import mask_url
from crawlplatform.meta import BUDGET_STAT, GONE, REQUEST_LOST, Cut
from crawlplatform.task import task_of

logger = logging.getLogger(__name__)


def is_refusal(error: BaseException | None) -> bool:
    """Whether a request ended without a page because there is none, or it must not be fetched."""
    if isinstance(error, HttpError):
        return error.response.status in GONE
    return isinstance(error, IgnoreRequest) and not isinstance(error, RequestLostError)


def report_cut(crawler: Crawler, kind: Cut, url: str, count: int = 1) -> None:
    logger.debug("Cut (%s): %s", kind, mask_url(url))
    crawler.stats.inc_value(kind.count_stat, count)
    if not crawler.stats.get_value(kind.example_stat):
        crawler.stats.set_value(kind.example_stat, mask_url(url))


def report_budget(crawler: Crawler, request: Request, budget: str) -> None:
    """Mark the request's task, or else the job, as not complete."""
    if task := task_of(request):
        task.exhausted_budget = budget
    else:
        crawler.stats.set_value(BUDGET_STAT, budget)


def report_lost(crawler: Crawler, request: Request, cause: str) -> None:
    """Count a request as failed, although its download did not fail."""
    logger.warning("Cannot use %s: %s", mask_url(request.url), cause)
    crawler.signals.send_catch_log(REQUEST_LOST, request=request, cause=cause)
