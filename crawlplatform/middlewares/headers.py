"""Rotates the user agent, and adds the headers that a domain's rule asks for.

All but the agent are taken off again, or a redirect would carry them to another site.
"""

import itertools
import random
import zlib
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings.default_settings import DEFAULT_REQUEST_HEADERS

from crawlplatform.cluster.commons import commons_of
from crawlplatform.request_state import session_of, trip_of
from crawlplatform.rules.fetch_methods import BROWSER
from crawlplatform.rules.user_agents import default_agent, matching_headers

STOCK = {name: value.encode() for name, value in DEFAULT_REQUEST_HEADERS.items()}


class HeadersMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._commons = commons_of(crawler)
        self._agents = self._commons.user_agents
        # Any other is the project's own choice, and stays.
        self._replaceable = {
            agent.encode() for agent in (default_agent(self._commons.bot_name), *self._agents)
        }
        self._sticky = crawler.settings.getbool("CRAWL_STICKY")
        self._turns = itertools.count(random.randrange(len(self._agents) or 1))
        self._replaced: dict[Request, dict[str, list[bytes]]] = {}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        domain, added = self._commons.rules.domain_for(request.url), {}
        if self._agents and request.headers.get("User-Agent") in self._replaceable:
            agent = request.headers["User-Agent"] = self._agent_for(request, domain)
            added = {
                name: value
                for name, value in matching_headers(agent).items()
                if request.headers.get(name) in (None, STOCK.get(name))
            }
        # The browser adds both kinds itself, for each of a page's requests.
        added |= self._commons.rules.headers_of(domain)
        if added and trip_of(request).way.engine != BROWSER:
            self._replaced[request] = {name: request.headers.getlist(name) for name in added}
            request.headers.update(added)

    def process_response(self, request: Request, response: Response) -> Response:
        self._restore(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._restore(request)

    def _agent_for(self, request: Request, domain: str) -> str:
        session = session_of(request, sticky=self._sticky)
        if session is None and trip_of(request).way.engine == BROWSER:
            session = domain  # whose cookies the browser keeps
        key = f"{self._commons.job} {session}".encode()
        turn = next(self._turns) if session is None else zlib.crc32(key)
        return self._agents[turn % len(self._agents)]

    def _restore(self, request: Request) -> None:
        for name, values in self._replaced.pop(request, {}).items():
            request.headers.pop(name, None)
            if values:
                request.headers.setlist(name, values)
