"""Rotates the user agent, and adds the headers that a domain's rule asks for."""

import itertools
import random
import zlib

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.settings.default_settings import DEFAULT_REQUEST_HEADERS

from crawlplatform import request_overrides
from crawlplatform.context import Component
from crawlplatform.request_state import session_of, state_of
from crawlplatform.rules.fetch_methods import BROWSER
from crawlplatform.rules.user_agents import default_agent, matching_headers

SCRAPY_DEFAULTS = {name: value.encode() for name, value in DEFAULT_REQUEST_HEADERS.items()}


class HeadersMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._config = self._context.config
        self._agents = self._config.user_agents
        # Any other user agent is the project's own choice, and is kept.
        self._replaceable = {
            agent.encode() for agent in (default_agent(self._config.bot_name), *self._agents)
        }
        self._sticky = crawler.settings.getbool("CRAWL_STICKY")
        self._rotation = itertools.count(random.randrange(len(self._agents) or 1))

    def process_request(self, request: Request) -> None:
        domain, added = self._context.domain_for(request.url), {}
        if self._agents and request.headers.get("User-Agent") in self._replaceable:
            agent = request.headers["User-Agent"] = self._agent_for(request, domain)
            added = {
                name: value
                for name, value in matching_headers(agent).items()
                if request.headers.get(name) in (None, SCRAPY_DEFAULTS.get(name))
            }
        added |= self._config.rules.headers_of(domain)
        # The browser adds these headers itself, to each request of its page.
        if added and state_of(request).method.engine != BROWSER:
            request_overrides.set_headers(request, added)

    def _agent_for(self, request: Request, domain: str) -> str:
        session = session_of(request, sticky=self._sticky)
        if session is None and state_of(request).method.engine == BROWSER:
            session = domain  # the browser keeps each domain's cookies
        key = f"{self._config.job} {session}".encode()
        index = next(self._rotation) if session is None else zlib.crc32(key)
        return self._agents[index % len(self._agents)]
