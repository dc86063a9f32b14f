"""Pauses a domain that serves block pages, when there is no method left to escalate to."""

import time
from collections import Counter

from scrapy import Request
from scrapy.http import Response

from crawlplatform import request_state
from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.health import domain_health
from crawlplatform.exceptions import RequestLostError
from crawlplatform.extract.block_detection import PageProblem
from crawlplatform.protocol import BLOCKED

TRIES_PER_REQUEST = 2  # with a pause between them
MAX_BLOCKS_IN_A_ROW = 6
GIVE_UP_SECONDS = 600


class BlockBackoff:
    def __init__(self, backend: AsyncBackend) -> None:
        self._backend = backend
        self._in_a_row: Counter[str] = Counter()
        self._given_up: dict[str, tuple[float, str]] = {}

    def check(self, domain: str) -> None:
        """Raise if the domain was given up. Each queued request would otherwise wait a pause."""
        until, cause = self._given_up.get(domain, (0, ""))
        if time.monotonic() < until:
            raise RequestLostError(cause)

    async def count_block(self, domain: str, status: int, pause: float = 0, why: str = "") -> None:
        await self._backend.call(self._backend.limiter.block, domain, status, pause, why)

    async def back_off(
        self, domain: str, request: Request, response: Response, problem: PageProblem
    ) -> Request:
        """Pause the domain. Return the request's next try, or raise if it has had its last."""
        cause = f"{BLOCKED} by {problem.value}"
        pause = await self._backend.record_health(domain_health(domain, cause))
        await self.count_block(domain, response.status, pause, f"it answered with {problem.value}")
        self._in_a_row[domain] += 1
        if self._in_a_row[domain] >= MAX_BLOCKS_IN_A_ROW:
            self._given_up[domain] = (time.monotonic() + GIVE_UP_SECONDS, cause)
        state = request_state.state_of(request)
        state.block_pages += 1
        if state.block_pages >= TRIES_PER_REQUEST:
            request_state.finish(request)  # no middleware sees an exception from process_response
            raise RequestLostError(cause)
        return request_state.try_again(request)

    async def record_success(self, domain: str) -> None:
        if self._in_a_row.pop(domain, 0):
            self._given_up.pop(domain, None)
            await self._backend.record_health(domain_health(domain))
