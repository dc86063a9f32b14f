"""Gathers a crawl's dealings with the ledger, so that many share one trip to Redis."""

from typing import Any

from scrapy.utils.asyncio import sleep
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from crawlplatform.cluster.rate_limiter import Permit, PermitRequest, RequestResult, Wait
from crawlplatform.throttle.waiting import Lobby


class Teller:
    def __init__(self, lobby: Lobby) -> None:
        self._lobby, self._ledger = lobby, lobby.commons.ledger
        self._returns: dict[Deferred[None], tuple[Permit, RequestResult]] = {}
        self._asks: dict[Deferred[Permit | Wait], PermitRequest] = {}
        self._is_serving = False

    async def acquire(self, ask: PermitRequest) -> Permit | Wait:
        if not self._ledger.shared:
            return self._ledger.limiter.exchange([], [ask])[0]
        answer: Deferred[Permit | Wait] = Deferred()
        self._asks[answer] = ask
        self._begin()
        return await maybe_deferred_to_future(answer)

    async def release(self, permit: Permit, receipt: RequestResult) -> None:
        if not self._ledger.shared:
            self._ledger.limiter.exchange([(permit, receipt)], [])
            return
        done: Deferred[None] = Deferred()
        self._returns[done] = (permit, receipt)
        self._begin()
        await maybe_deferred_to_future(done)

    def _begin(self) -> None:
        if not self._is_serving:
            self._is_serving = True
            deferred_from_coro(self._serve())

    async def _serve(self) -> None:
        while self._returns or self._asks:
            await sleep(0)  # for the others of this turn of the reactor
            returns, asks, self._returns, self._asks = self._returns, self._asks, {}, {}
            waiting: list[Deferred[Any]] = [*returns, *asks]
            try:
                answers = await self._lobby.consult(
                    self._ledger.limiter.exchange, list(returns.values()), list(asks.values())
                )
            except Exception as error:
                for each in waiting:
                    each.errback(error)
            else:
                for each, answer in zip(waiting, [*[None] * len(returns), *answers], strict=True):
                    each.callback(answer)
        self._is_serving = False
