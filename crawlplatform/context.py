"""The one object that the components of a crawl share."""

import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlplatform.addresses import networks_in_variable
from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.backend import Backend, open_backend
from crawlplatform.download.body_budget import BodyBudget
from crawlplatform.download.trust import TrustStore
from crawlplatform.guard.address_guard import AddressGuard
from crawlplatform.meta import DIRECT
from crawlplatform.protocol import DEFAULT_BOT_NAME, DEFAULT_MEMORY_BYTES
from crawlplatform.proxies.lists import proxies_in_variable
from crawlplatform.proxies.pool import ProxyPool
from crawlplatform.rules.config import CrawlConfig
from crawlplatform.rules.domain_rules import Rules
from crawlplatform.rules.local import local_rules
from crawlplatform.rules.user_agents import agents_in_variable
from crawlplatform.throttle.permits import Permits
from crawlplatform.throttle.robots import RobotsRules
from crawlplatform.throttle.waiting import WaitingRequests

if TYPE_CHECKING:
    from crawlplatform.archive.earlier_pages import EarlierPages
    from crawlplatform.archive.recording import Recording
    from crawlplatform.archive.storage import Storage
    from crawlplatform.archive.writer import ArchiveWriter


class CrawlContext:
    """The context of a plain ``scrapy crawl``. On a node, the crawl has an ``AttemptContext``.

    The parts that read settings are built on first use, when add-ons have made the settings final.
    """

    archive_storage: "Storage | None" = None
    archive_writer: "ArchiveWriter | None" = None
    earlier_pages: "EarlierPages | None" = None
    memory_bytes = DEFAULT_MEMORY_BYTES

    def __init__(self, crawler: Crawler, config: CrawlConfig, backend: Backend) -> None:
        self.crawler, self.config = crawler, config
        self.trust_store, self.bodies = TrustStore(config), BodyBudget()
        self.unread_pages: set[Request] = set()
        """The requests whose large page is waiting to be read, or is being read."""
        self.recordings: dict[Request, Recording] = {}
        """In a job that archives, the requests that are among the downloader middlewares."""
        self.waiting = WaitingRequests(crawler, self.report_progress)
        self.backend = AsyncBackend(backend, self.waiting.check_open)
        crawler.addons.addons.append(self)  # where context_of finds it
        crawler.signals.connect(self._request_scheduled, signals.request_scheduled)

    @cached_property
    def guard(self) -> AddressGuard:
        public_only = self.crawler.settings.getbool("CRAWL_PUBLIC_ONLY")
        return AddressGuard(self.config.allow_networks, public_only=public_only)

    @cached_property
    def proxies(self) -> ProxyPool:
        return ProxyPool(self.crawler.settings, self.config, self.backend)

    @cached_property
    def permits(self) -> Permits:
        return Permits(self.crawler, self.config, self.backend, self.waiting, self.proxies)

    @cached_property
    def robots(self) -> RobotsRules | None:
        if not self.crawler.settings.getbool("ROBOTSTXT_OBEY"):
            return None
        return RobotsRules(self.crawler, self.config, self.backend, self.waiting, self.permits)

    def domain_for(self, url: str) -> str:
        return self.config.rules.domain_for(url)

    def report_progress(self) -> None:
        """Signal that the crawl is not stalled. Only an attempt has a scheduler to tell."""

    def save_screenshot(self, name: str, png: bytes) -> str:
        """Store a screenshot and return its link. The call blocks."""
        path = Path("screenshots", f"{name}.png")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(png)
        return str(path)

    def _request_scheduled(self, request: Request) -> None:
        """One receiver does both, since each one is called for every link, duplicate or not."""
        request.meta.pop(DIRECT, None)  # inherited from its parent
        self.guard.trusts(request)  # decided now, because a later answer may differ


def context_of(crawler: Crawler) -> CrawlContext:
    """Return the crawler's context. Without a node, build one from the environment."""
    if context := crawler.get_addon(CrawlContext):
        return context
    config = CrawlConfig(
        job=f"local-{secrets.token_hex(4)}",
        bot_name=os.environ.get("CRAWL_BOT_NAME") or DEFAULT_BOT_NAME,
        rules=Rules(
            domains=local_rules(crawler.settings),
            proxies=proxies_in_variable(os.environ.get("CRAWL_PROXIES", "")),
        ),
        user_agents=agents_in_variable(os.environ.get("CRAWL_USER_AGENTS", "")),
        allow_networks=networks_in_variable(os.environ.get("CRAWL_ALLOW_NETWORKS", "")),
    )
    return CrawlContext(crawler, config, open_backend(os.environ.get("CRAWL_REDIS_URL")))


class Component:
    """The base of the platform's classes that Scrapy builds with ``from_crawler``."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._context = crawler, context_of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)
