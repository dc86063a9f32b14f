"""Answers every request from an archive. The other downloader middlewares are turned off.

The archive already holds their output, and one of the project's own might contact the site.
"""

from pathlib import Path
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, HtmlResponse, Response, TextResponse
from scrapy.responsetypes import responsetypes
from scrapy.utils.asyncio import run_in_thread

from crawlplatform.archive import records
from crawlplatform.archive.folder import Folder
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.reader import ArchiveReader
from crawlplatform.archive.records import ArchivedResponse
from crawlplatform.archive.redaction import redact_url
from crawlplatform.context import Component, CrawlContext
from crawlplatform.errors import InvalidError, NotFoundError
from crawlplatform.exceptions import RequestLostError
from crawlplatform.meta import SCREENSHOT_LINK
from crawlplatform.protocol import NOT_ARCHIVED


class ReplayMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if hasattr(crawler.spider, "setup_redis") and not crawler.settings["CRAWL_HAS_WORKER"]:
            raise InvalidError(
                "a RedisSpider would take the live start URLs; it can be replayed only from a "
                "job that has a frontier, and only on a node"
            )
        self._reader = _reader_for(self._context)
        self._max_redirects = crawler.settings.getint("REDIRECT_MAX_TIMES")
        self._inherited: WeakKeyDictionary[Request, RequestIdentity] = WeakKeyDictionary()

    async def process_request(self, request: Request) -> Response | Request | None:
        if request.url.startswith("data:"):
            return None
        identity = self._inherited.pop(request, None) or RequestIdentity.of(request)
        archived = await self._answer(identity)
        if archived.replay.refusal is not None:
            raise IgnoreRequest(archived.replay.refusal)
        if archived.replay.redirect:
            following = self._redirect(request, archived.status, *archived.replay.redirect)
            self._inherited[following] = identity.redirected(following)
            return following
        request.meta[SCREENSHOT_LINK] = archived.replay.screenshot
        request.meta.setdefault("download_latency", 0.0)
        return to_response(request, archived)

    async def _answer(self, identity: RequestIdentity) -> ArchivedResponse:
        try:
            if place := self._reader.find(identity):
                return await run_in_thread(self._reader.read, place)
        except (*records.DAMAGE, NotFoundError):
            pass
        self._crawler.stats.inc_value("crawl/replay/missing")
        raise RequestLostError(NOT_ARCHIVED)

    def _redirect(self, request: Request, status: int, method: str, url: str) -> Request:
        passed = [*request.meta.get("redirect_urls", ()), request.url]
        if len(passed) > self._max_redirects:
            raise RequestLostError("max redirections reached")
        reasons = [*request.meta.get("redirect_reasons", ()), status]
        trail = {
            "redirect_urls": passed,
            "redirect_reasons": reasons,
            "redirect_times": len(passed),
        }
        return redirected(request, method, url).replace(meta=request.meta | trail)


def _reader_for(context: CrawlContext) -> ArchiveReader:
    folder = context.crawler.settings["CRAWL_REPLAY"]
    if context.archive_storage:
        folders = [folder, *context.crawler.settings.getlist("CRAWL_REPLAY_ALSO")]
        return ArchiveReader(context.archive_storage, *folders, on_file=context.report_progress)
    path = Path(folder).expanduser().resolve()
    if not (path.is_dir() and (reader := ArchiveReader(Folder(path.parent), path.name))):
        raise InvalidError(f"CRAWL_REPLAY: {path} has no pages; `crawlctl pull JOB` fetches them")
    return reader


def redirected(request: Request, method: str, url: str) -> Request:
    """Return the request that an archived redirect led to."""
    body = request.body if method == request.method else b""
    return request.replace(url=url, method=method, body=body, cookies=None)


def to_response(request: Request, archived: ArchivedResponse) -> Response:
    url = request.url if redact_url(request.url) == archived.url else archived.url
    headers, encoding = Headers(archived.exact_headers()), archived.replay.encoding
    kind = responsetypes.from_args(headers=headers, url=url, body=archived.body)
    parts = {
        "status": archived.status,
        "headers": headers,
        "body": archived.body,
        "request": request,
    }
    flags = [*archived.replay.flags, "replayed"]
    if encoding is None:
        return Response(url, flags=flags, **parts)  # type: ignore[arg-type]
    text = kind if issubclass(kind, TextResponse) else HtmlResponse
    return text(url, flags=flags, encoding=encoding, **parts)
