"""Asks whether a page has changed since an earlier job, and gives its archived body if it has not.

It is nearer to the site than any of a project's middlewares, so they see an ordinary 200.
"""

import logging

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.asyncio import run_in_thread

from crawlplatform import request_overrides
from crawlplatform.archive import records
from crawlplatform.archive.index import CONDITIONS
from crawlplatform.archive.records import ArchivedResponse
from crawlplatform.archive.revisits import read_whole
from crawlplatform.context import Component
from crawlplatform.errors import CrawlError
from crawlplatform.masking import mask_url
from crawlplatform.meta import ARCHIVE, SAVED_BYTES_STAT, UNCHANGED_PAGES_STAT
from crawlplatform.request_state import state_of, try_again
from crawlplatform.rules.fetch_methods import HTTP

logger = logging.getLogger(__name__)

# A spider that sends one of these expects to see the site's own answer to it.
OWN_CONDITIONS = (*CONDITIONS.values(), "If-Match", "If-Unmodified-Since", "Range")
# These describe the archived body, whatever a 304 says.
BODY_HEADERS = (b"Content-Length", b"Content-Type", b"Content-Encoding", b"Transfer-Encoding")


class ConditionalMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        earlier, storage = self._context.earlier_pages, self._context.archive_storage
        if not (earlier and storage and crawler.settings.getbool("CRAWL_INCREMENTAL")):
            raise NotConfigured
        self._earlier, self._storage = earlier, storage
        self._full_fetch_every = crawler.settings.getint("CRAWL_FULL_FETCH_EVERY")

    def process_request(self, request: Request) -> None:
        recording = self._context.recordings.get(request)
        if recording is None or not _may_be_conditional(request):
            return
        if page := self._earlier.to_revalidate(recording.identity, self._full_fetch_every):
            recording.asked_about = page
            conditions = {CONDITIONS[name]: value for name, value in page.validators.items()}
            request_overrides.set_headers(request, conditions)

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        recording = self._context.recordings.get(request)
        if not (response.status == 304 and recording and (page := recording.asked_about)):
            return response
        try:
            archived = await run_in_thread(read_whole, self._storage, page.record_at)
        except (*records.DAMAGE, CrawlError) as error:
            logger.warning("Fetching %s in full: %s", mask_url(request.url), error)
            state_of(request).is_unconditional = True
            return try_again(request)
        self._crawler.stats.inc_value(UNCHANGED_PAGES_STAT)
        self._crawler.stats.inc_value(SAVED_BYTES_STAT, len(archived.body))
        recording.site_body = archived.body
        return _refreshed(archived, response)


def _may_be_conditional(request: Request) -> bool:
    state = state_of(request)
    return (
        request.method == "GET"
        and state.method.engine == HTTP
        and not state.is_unconditional
        and request.meta.get(ARCHIVE, True)
        and not any(name in request.headers for name in OWN_CONDITIONS)
    )


def _refreshed(archived: ArchivedResponse, reply: Response) -> Response:
    """Return the archived response with the headers of the 304, as a cache would."""
    headers = Headers(archived.exact_headers())
    headers.update({name: all_ for name, all_ in reply.headers.items() if name not in BODY_HEADERS})
    kind = responsetypes.from_args(headers=headers, url=reply.url, body=archived.body)
    parts = {name: getattr(reply, name) for name in Response.attributes}
    parts.update(status=archived.status, headers=headers, body=archived.body)
    return kind(**parts)
