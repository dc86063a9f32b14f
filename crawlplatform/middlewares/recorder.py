"""Archives the response that the spider gets for each request, and the redirects that led to it.

Failed tries, block pages and a page's unrendered HTML are left out. No single middleware can tell
them apart, so the recorder also wraps the whole chain of downloader middlewares.
"""

import logging
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response, TextResponse
from scrapy.utils.asyncio import run_in_thread

from crawlplatform import scrapy_internals
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.index import StoredPage, validators_in
from crawlplatform.archive.recording import Recording
from crawlplatform.archive.records import ArchivedResponse, ReplayData, payload_digest
from crawlplatform.archive.redaction import DROPPED_HEADERS, redact_headers, redact_url
from crawlplatform.context import Component
from crawlplatform.exceptions import ClosedFirstError, RequestLostError
from crawlplatform.masking import mask_url
from crawlplatform.meta import (
    ARCHIVE,
    FETCHES_ROBOTS,
    SCREENSHOT_LINK,
    WRONG_VALIDATORS_STAT,
    WRONG_VALIDATORS_URL_STAT,
)
from crawlplatform.protocol import MB
from crawlplatform.task import task_of
from crawlplatform.waits import FifoLock

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 64 * MB


class RecorderMiddleware(Component):
    """The middleware nearest to the site, where a redirect is still a response."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if self._context.archive_writer is None:
            raise NotConfigured
        self._writer = self._context.archive_writer
        self._inherited: WeakKeyDictionary[Request, RequestIdentity] = WeakKeyDictionary()
        self._flush_lock = FifoLock()
        crawler.signals.connect(self._install_hook, signals.spider_opened)

    def process_response(self, request: Request, response: Response) -> Response:
        if recording := self._context.recordings.get(request):
            recording.raw, recording.site_body = response, response.body
        return response

    def _install_hook(self) -> None:
        scrapy_internals.hook_downloader_middlewares(self._crawler, self._record)

    async def _record(self, original: Any, fetch: Any, request: Request) -> Response | Request:
        identity = self._inherited.pop(request, None) or RequestIdentity.of(request)
        recording = self._context.recordings[request] = Recording(identity)
        try:
            result: Response | Request = await original(fetch, request)
        except IgnoreRequest as error:
            if not (recording.raw or isinstance(error, RequestLostError | ClosedFirstError)):
                self._keep(request, recording, None, refusal=_printable(str(error)))
            raise
        finally:
            self._context.recordings.pop(request, None)
        if isinstance(result, Response):
            # A replay would give this redirect to a spider that was given robots.txt itself.
            if not (FETCHES_ROBOTS in request.meta and result.status // 100 == 3):
                self._keep(request, recording, result)
        elif (raw := recording.raw) and _redirect_count(result) > _redirect_count(request):
            self._keep(request, recording, raw, redirect=(result.method, redact_url(result.url)))
            self._inherited[result] = identity.redirected(result)
        else:  # another try, perhaps through another proxy
            self._inherited[result] = identity
        await self._flush_if_full()
        return result

    def _keep(
        self, request: Request, recording: Recording, response: Response | None, **more: Any
    ) -> None:
        url = redact_url(response.url if response else request.url)
        if not (url.startswith(("http:", "https:")) and request.meta.get(ARCHIVE, True)):
            return
        claim = task.claim_number if (task := task_of(request)) else 0
        replay = ReplayData(
            key=recording.identity.key,
            variant=recording.identity.variant,
            run=f"{self._writer.attempt}.{claim}",
            **more,
        )
        if response is None:
            self._writer.add(ArchivedResponse(url, replay))
        elif len(response.body) > MAX_BODY_BYTES:
            logger.warning("Not archived (over %dMB): %s", MAX_BODY_BYTES // MB, mask_url(url))
        else:
            replay.screenshot = request.meta.get(SCREENSHOT_LINK)
            archived = _as_archived(url, replay, response)
            if _can_stand_in(recording, response, archived):
                asked = (
                    recording.asked_about if recording.raw and recording.raw.status == 304 else None
                )
                replay.unchanged_jobs = (asked.unchanged_jobs or 0) + 1 if asked else 0
            self._writer.add(self._compared_with_earlier(archived))

    def _compared_with_earlier(self, archived: ArchivedResponse) -> ArchivedResponse:
        """Return a revisit in place of the response, if an earlier job has stored its body."""
        if (earlier := self._context.earlier_pages) is None:
            return archived
        pages = [page for page in earlier.find(archived.replay.key) if page.url == archived.url]
        if len(pages) == 1 and self._crawler.settings.getbool("CRAWL_INCREMENTAL"):
            archived.replay.distrusted_jobs = max(pages[0].distrusted_jobs - 1, 0)
            if _has_wrong_validators(archived, pages[0]):
                earlier.distrust(pages[0])
                self._report_wrong_validators(archived)
        same = next((page for page in pages if page.digest == archived.digest), None)
        if not (same and archived.body and earlier.may_refer_to(same)):
            return archived
        archived.replay.body_at = same.body_at
        return replace(archived, body=b"", body_date=same.body_date)

    def _report_wrong_validators(self, archived: ArchivedResponse) -> None:
        archived.replay.distrusted_jobs = self._crawler.settings.getint("CRAWL_FULL_FETCH_EVERY")
        self._crawler.stats.inc_value(WRONG_VALIDATORS_STAT)
        self._crawler.stats.set_value(WRONG_VALIDATORS_URL_STAT, archived.url)

    async def _flush_if_full(self) -> None:
        """Flush from one thread at a time, so that an archive outage does not block them all."""
        if self._writer.is_full:
            async with self._flush_lock.hold():
                if self._writer.is_full:
                    await run_in_thread(self._writer.flush)


def _as_archived(url: str, replay: ReplayData, response: Response) -> ArchivedResponse:
    replay.flags = response.flags[:]
    replay.encoding = response.encoding if isinstance(response, TextResponse) else None
    exact = _redacted_headers(response)
    altered = {name for name, value in exact if not value.isascii()}
    replay.raw_headers = [(n, value.decode("latin-1")) for n, value in exact if n in altered]
    headers = [(name, value.decode(errors="replace")) for name, value in exact]
    digest = payload_digest(response.body)
    return ArchivedResponse(url, replay, response.status, headers, response.body, digest=digest)


def _can_stand_in(recording: Recording, response: Response, archived: ArchivedResponse) -> bool:
    """Whether the record is the site's own response, and so can later stand in for a 304.

    A body that a middleware has rewritten would be rewritten again, and a masked header is lost.
    """
    is_untouched = response.body == recording.site_body and not response.flags
    sent = {name.decode("latin-1"): values for name, values in response.headers.items()}
    kept = {name: values for name, values in sent.items() if name.lower() not in DROPPED_HEADERS}
    return response.status == 200 and is_untouched and kept == archived.exact_headers()


def _has_wrong_validators(now: ArchivedResponse, before: StoredPage) -> bool:
    are_comparable = None not in (now.replay.unchanged_jobs, before.unchanged_jobs)
    are_same = bool(before.validators) and validators_in(now.headers) == before.validators
    return are_comparable and are_same and now.digest != before.digest


def _redirect_count(request: Request) -> int:
    return len(request.meta.get("redirect_urls", ()))


def _redacted_headers(response: Response) -> list[tuple[str, bytes]]:
    redacted = redact_headers(
        (name.decode("latin-1"), value.decode(errors="surrogateescape"))
        for name, values in response.headers.items()
        for value in values
    )
    return [(name, value.encode(errors="surrogateescape")) for name, value in redacted]


def _printable(text: str) -> str:
    return mask_url(text.encode(errors="replace").decode())
