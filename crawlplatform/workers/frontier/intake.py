"""Turns a request that a spider has made into an entry of the frontier."""

import secrets

from scrapy import Request
from scrapy.crawler import Crawler

from crawlplatform.cluster.commons import commons_of
from crawlplatform.cluster.frontier import FrontierEntry
from crawlplatform.ids import short_id
from crawlplatform.meta import BUDGET
from crawlplatform.workers.frontier.codec import encode_request
from crawlplatform.workers.leased_request import Work


def entry_for(request: Request, parent: Work | None, crawler: Crawler) -> FrontierEntry:
    """Raises InvalidError for a request that another process could not make."""
    assert crawler.spider is not None
    fingerprint = crawler.request_fingerprinter.fingerprint(request)
    budget, most = budget_of(request, crawler)
    if not request.dont_filter:
        id_ = short_id(fingerprint, budget)
    else:
        id_ = parent.id_for_repeat(fingerprint) if parent else secrets.token_hex(12)
    domain = commons_of(crawler).rules.domain_for(request.url).replace(" ", "")
    payload = encode_request(request, crawler.spider)
    return FrontierEntry(id_, domain, request.priority, payload, budget, most)


def budget_of(request: Request, crawler: Crawler) -> tuple[str, int]:
    """A URL may be asked for once under each, such as for a page and for a sitemap."""
    most = crawler.settings.getint("CRAWL_MAX_PAGES")
    name, own = request.meta.get(BUDGET) or ("CRAWL_MAX_PAGES" if most else "", most)
    return name, min(own, most or own)
