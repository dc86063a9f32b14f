"""Combines a crawl's calls to the rate limiter, so that many share one round trip to Redis."""

from contextlib import suppress
from typing import Any

from scrapy.utils.asyncio import sleep
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.rate_limiter import Permit, PermitRequest, Release, RequestResult, Wait
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.waits import receive


class LimiterBatcher:
    def __init__(self, backend: AsyncBackend) -> None:
        self._backend, self._limiter = backend, backend.limiter
        self._releases: dict[Deferred[None], Release] = {}
        self._requests: dict[Deferred[Permit | Wait], PermitRequest] = {}
        self._is_sending = False

    async def acquire(self, request: PermitRequest) -> Permit | Wait:
        if not self._backend.is_shared:
            return self._limiter.exchange([], [request])[0]
        answer: Deferred[Permit | Wait] = Deferred()
        self._requests[answer] = request
        self._start_sending()
        return await receive(answer, self._refund_unwanted)

    async def release(self, permit: Permit, result: RequestResult) -> None:
        if not self._backend.is_shared:
            self._limiter.exchange([(permit, result)], [])
            return
        done: Deferred[None] = Deferred()
        self._releases[done] = (permit, result)
        self._start_sending()
        await maybe_deferred_to_future(done)

    async def refund(self, permit: Permit) -> None:
        await self._backend.call(self._limiter.refund, permit)

    async def refund_all(self, permits: list[Permit]) -> None:
        """Take the permits out of the list one by one, and refund each."""
        with suppress(ClosedFirstError):  # closing while Redis is down: the permits will expire
            while permits:
                await self.refund(permits.pop())

    def _refund_unwanted(self, answer: Permit | Wait) -> None:
        if isinstance(answer, Permit):
            deferred_from_coro(self.refund_all(answer.batch()))

    def _start_sending(self) -> None:
        if not self._is_sending:
            self._is_sending = True
            deferred_from_coro(self._send())

    async def _send(self) -> None:
        while self._releases or self._requests:
            await sleep(0)  # so that the other calls of this reactor iteration can join
            releases, self._releases = self._releases, {}
            requests, self._requests = self._requests, {}
            callers: list[Deferred[Any]] = [*releases, *requests]
            try:
                answers = await self._backend.call(
                    self._limiter.exchange, list(releases.values()), list(requests.values())
                )
            except Exception as error:
                for caller in callers:
                    caller.errback(error)
            else:
                for caller, answer in zip(callers, [None] * len(releases) + answers, strict=True):
                    caller.callback(answer)
        self._is_sending = False
