"""Crawls any one site, breadth first, from its links and sitemaps."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urldefrag, urljoin, urlsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy.utils.sitemap import sitemap_urls_from_robots
from twisted.python.failure import Failure
from w3lib.url import canonicalize_url

from crawlplatform import Task, TaskSpider, new_links
from crawlplatform.domains import domain_of
from crawlplatform.extract.sitemap import read_sitemap
from crawlplatform.extract.title import title_of
from crawlplatform.masking import mask_url
from crawlplatform.meta import BUDGET, BUDGET_STAT, ENGINE, GONE, OPTIONAL, TASK
from crawlplatform.spiders.fields import check_extract, extracted_fields

MAX_SITEMAPS = 1000
SITE = "site"  # a meta key: the domain to stay on


class SiteSpider(TaskSpider):
    """``scrapy crawl site -a url=https://example.com -a depth=2 -O pages.jsonl``

    On a frontier any worker may get any page, so all that a callback needs travels in the request.
    """

    name = "site"
    partial_tasks = True
    custom_settings = {
        "CRAWL_RESUME": True,
        # These two middlewares are not needed here, and would slow down every link.
        "DOWNLOADER_MIDDLEWARES": {"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None},
        "SPIDER_MIDDLEWARES": {
            "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None
        },
        "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
    }

    def __init__(
        self,
        url: str = "",
        depth: str = "25",
        max_pages: str = "100000",
        extract: str = "",
        tasks: str = "",
        column: str = "",
        _job: str = "",
    ) -> None:
        super().__init__(tasks=tasks, column=column, _job=_job)
        self.url = url and _check_url(url)
        self.depth = _whole_number("depth", depth, minimum=0)
        self.max_pages = _whole_number("max_pages", max_pages, minimum=1)
        self.extract = check_extract(extract)
        # These are for a plain crawl. On a node, the frontier or the task keeps this state.
        self._counted: dict[str, set[str]] = defaultdict(set)
        self._start_url = ""

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._keep_on_site, signals.request_scheduled)  # noqa: SLF001
        return spider

    async def start(self) -> AsyncIterator[Request]:
        # The start URL is tied to no site, since it may redirect to another domain. It also skips
        # Scrapy's duplicate filter, since it may redirect to itself to set a cookie.
        for request in self._pages([_check_url(self.url)], "", 0, self.max_pages):
            yield self._unfiltered(request)

    def requests_for(self, task: Task) -> Iterator[Request]:
        """The task's key is a URL or a domain. Its columns override the spider's arguments."""
        self._extract(task)  # a bad value fails the task before anything is fetched
        url = task.key if "://" in task.key else f"https://{task.key}"
        return self._pages([_check_url(url)], "", 0, self._limits(task)[1])

    def _limits(self, task: Task | None) -> tuple[int, int]:
        overrides = task.data if task else {}
        return (
            _whole_number("depth", overrides.get("depth", self.depth), minimum=0),
            _whole_number("max_pages", overrides.get("max_pages", self.max_pages), minimum=1),
        )

    def _extract(self, task: Task | None) -> str:
        return check_extract(task and task.data.get("extract")) or self.extract

    def parse_page(self, response: Response, depth: int) -> Iterator[dict[str, Any] | Request]:
        max_depth, max_pages = self._limits(response.meta.get(TASK))
        has_no_worker = not self.settings.getbool("CRAWL_HAS_WORKER")
        if has_no_worker and response.request and response.request.dont_filter and depth == 0:
            self._start_url = canonicalize_url(response.url)
        elif self._start_url and canonicalize_url(response.url) == self._start_url:
            return  # the one page that the duplicate filter has not seen
        yield _item(response, depth, self._extract(response.meta.get(TASK)))
        if depth >= max_depth:
            return
        site = domain_of(response.url)
        yield from self._pages(new_links(self, response), site, depth + 1, max_pages)
        if depth == 0:
            robots, meta = response.urljoin("/robots.txt"), {OPTIONAL: True, SITE: site}
            request = Request(robots, self.parse_robots, errback=self._no_robots, meta=meta)
            yield self._unfiltered(request)

    def parse_robots(self, response: Response) -> Iterator[Request]:
        if named := list(sitemap_urls_from_robots(response.body, base_url=response.url)):
            return self._sitemaps(named, response.meta[SITE], guessed=False)
        return self._guess_sitemap(response.url)

    def parse_sitemap(self, response: Response) -> Iterator[Request]:
        listing, site = read_sitemap(response.body), response.meta[SITE]
        yield from self._sitemaps(listing.sitemaps, site, guessed=False)
        yield from self._pages(listing.pages, site, 1, self._limits(response.meta.get(TASK))[1])

    def _page_failed(self, failure: Failure) -> Iterator[dict[str, Any]]:
        request: Request = failure.request  # type: ignore[attr-defined]
        error = failure.value
        if isinstance(error, HttpError) and error.response.status in GONE:
            extract = self._extract(request.meta.get(TASK))
            yield _item(error.response, request.cb_kwargs["depth"], extract)
        else:
            self.logger.warning("No page from %s: %s", mask_url(request.url), error)

    def _no_robots(self, failure: Failure) -> Iterator[Request]:
        return self._guess_sitemap(failure.request.url)  # type: ignore[attr-defined]

    def _guess_sitemap(self, url: str) -> Iterator[Request]:
        return self._sitemaps([urljoin(url, "/sitemap.xml")], domain_of(url), guessed=True)

    def _sitemaps(self, urls: Iterable[str], site: str, *, guessed: bool) -> Iterator[Request]:
        meta = {OPTIONAL: guessed, SITE: site, ENGINE: "http", BUDGET: ["sitemaps", MAX_SITEMAPS]}
        for url in self._allowed(urls, site, "sitemaps", MAX_SITEMAPS):
            yield self._unfiltered(Request(url, self.parse_sitemap, meta=meta))

    def _unfiltered(self, request: Request) -> Request:
        """Skip Scrapy's duplicate filter, which may have seen the URL as a page's link."""
        return request.replace(dont_filter=not self.settings.getbool("CRAWL_HAS_WORKER"))

    def _pages(self, urls: Iterable[str], site: str, depth: int, limit: int) -> Iterator[Request]:
        for url in self._allowed(urls, site, "max_pages", limit):
            yield Request(
                url,
                self.parse_page,
                errback=self._page_failed,
                cb_kwargs={"depth": depth},
                meta={SITE: site, BUDGET: ["max_pages", limit]},
                priority=-depth,
            )

    def _allowed(self, urls: Iterable[str], site: str, budget: str, limit: int) -> Iterator[str]:
        """Yield the URLs that are on the site and, in a plain crawl, new and within budget."""
        found = (url.partition("#")[0] for url in urls if _is_on_site(site, url))
        if self.settings.getbool("CRAWL_HAS_WORKER"):
            yield from found
            return
        counted = self._counted[budget]
        for url in found:
            if (key := canonicalize_url(url)) in counted or key == self._start_url:
                continue
            if len(counted) >= limit:
                self.crawler.stats.set_value(BUDGET_STAT, f"{budget} = {limit}")
                return
            counted.add(key)
            yield url

    def _keep_on_site(self, request: Request) -> None:
        """Drop redirects that leave the site."""
        if not _is_on_site(request.meta.get(SITE, ""), request.url):
            raise IgnoreRequest("it leads off the site")


def _is_on_site(site: str, url: str) -> bool:
    url_site = _site_of(url[: url.find("/", len("https://")) + 1] or url)
    return bool(url_site) and site in ("", url_site)


@lru_cache(maxsize=4096)
def _site_of(origin: str) -> str:
    return domain_of(origin) if _is_http_url(origin) else ""


def _item(response: Response, depth: int, extract: str) -> dict[str, Any]:
    title = title_of(response.text) if isinstance(response, HtmlResponse) else None
    item = {"url": response.url, "status": response.status, "title": title, "depth": depth}
    return item | extracted_fields(extract, response)


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check_url(url: str) -> str:
    if not _is_http_url(url.strip()):
        raise ValueError(f"url must be an address such as https://example.com, not {url!r}")
    return urldefrag(url.strip()).url


def _whole_number(name: str, text: object, *, minimum: int) -> int:
    if not (str(text).isdecimal() and int(str(text)) >= minimum):
        raise ValueError(f"{name} must be a whole number from {minimum} up, not {text!r}")
    return int(str(text))
