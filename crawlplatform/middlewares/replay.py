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
from crawlplatform.archive.identity import Identity
from crawlplatform.archive.reader import Reader
from crawlplatform.archive.records import Answer
from crawlplatform.archive.redaction import conceal_url
from crawlplatform.archive.storage import open_storage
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
        self._inherited: WeakKeyDictionary[Request, Identity] = WeakKeyDictionary()

    async def process_request(self, request: Request) -> Response | Request | None:
        if request.url.startswith("data:"):
            return None
        identity = self._inherited.pop(request, None) or Identity.of(request)
        answer = await self._answer(identity)
        if answer.note.refusal is not None:
            raise IgnoreRequest(answer.note.refusal)
        if answer.note.redirect:
            following = self._redirect(request, answer.status, *answer.note.redirect)
            self._inherited[following] = identity.redirected(following)
            return following
        request.meta[SCREENSHOT_LINK] = answer.note.screenshot
        request.meta.setdefault("download_latency", 0.0)
        return _response(request, answer)

    async def _answer(self, identity: Identity) -> Answer:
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
        body = request.body if method == request.method else b""
        return request.replace(
            url=url, method=method, body=body, cookies=None, meta=request.meta | trail
        )


def _reader_for(context: CrawlContext) -> Reader:
    folder = context.crawler.settings["CRAWL_REPLAY"]
    if context.archive_url:
        return Reader(open_storage(context.archive_url), folder, context.report_progress)
    path = Path(folder).expanduser().resolve()
    if not (path.is_dir() and (reader := Reader(Folder(path.parent), path.name))):
        raise InvalidError(f"CRAWL_REPLAY: {path} has no pages; `crawlctl pull JOB` fetches them")
    return reader


def _response(request: Request, answer: Answer) -> Response:
    url = request.url if conceal_url(request.url) == answer.url else answer.url
    headers, encoding = Headers(), answer.note.encoding
    for name, value in answer.headers:
        headers.appendlist(name, value)
    kind = responsetypes.from_args(headers=headers, url=url, body=answer.body)
    parts = {"status": answer.status, "headers": headers, "body": answer.body, "request": request}
    flags = [*answer.note.flags, "replayed"]
    if encoding is None:
        return Response(url, flags=flags, **parts)  # type: ignore[arg-type]
    text = kind if issubclass(kind, TextResponse) else HtmlResponse
    return text(url, flags=flags, encoding=encoding, **parts)
