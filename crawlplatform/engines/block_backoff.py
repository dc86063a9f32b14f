"""Backs off from a domain that answers with block pages, when no other way is left."""

import time
from collections import Counter

from scrapy import Request
from scrapy.http import Response

from crawlplatform.cluster.health import domain_health
from crawlplatform.extract.block_detection import Symptom
from crawlplatform.protocol import BLOCKED
from crawlplatform.request_state import again, trip_of
from crawlplatform.throttle.waiting import Lobby, RequestLostError

TRIES = 2  # for one request, with a pause between
MOST_IN_A_ROW = 6
GIVE_UP_SECONDS = 600


class Blocks:
    def __init__(self, lobby: Lobby) -> None:
        self._consult, self._ledger = lobby.consult, lobby.commons.ledger
        self._in_a_row: Counter[str] = Counter()
        self._given_up: dict[str, tuple[float, str]] = {}

    def check(self, domain: str) -> None:
        """Without this, a long queue for such a site would be worked off one pause at a time."""
        until, cause = self._given_up.get(domain, (0, ""))
        if time.monotonic() < until:
            raise RequestLostError(cause)

    async def count(self, domain: str, response: Response) -> None:
        await self._consult(self._ledger.limiter.block, domain, response.status, 0, "")

    async def back_off(
        self, domain: str, request: Request, response: Response, symptom: Symptom
    ) -> Request:
        """Return the request's next try, or raise if it has had its last."""
        cause = f"{BLOCKED} by {symptom.value}"
        pause = await self._consult(self._ledger.health.record, domain_health(domain, cause))
        why = f"it answered with {symptom.value}"
        await self._consult(self._ledger.limiter.block, domain, response.status, pause, why)
        self._in_a_row[domain] += 1
        if self._in_a_row[domain] >= MOST_IN_A_ROW:
            self._given_up[domain] = (time.monotonic() + GIVE_UP_SECONDS, cause)
        trip = trip_of(request)
        trip.blocks += 1
        if trip.blocks >= TRIES:
            raise RequestLostError(cause)
        return again(request)

    async def let_in(self, domain: str) -> None:
        if self._in_a_row.pop(domain, 0):
            self._given_up.pop(domain, None)
            await self._consult(self._ledger.health.record, domain_health(domain))
