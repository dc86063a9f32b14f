"""Tells the rate limiter when each request really leaves the process.

A permit and its request can be seconds apart: a name is looked up, a connection is opened, or a
callback blocks the reactor. Until it hears of the sending, the limiter keeps the request's place in
the domain's window occupied, for up to SEND_SECONDS.
"""

import time
from contextlib import suppress
from dataclasses import replace

from scrapy.utils.asyncio import call_later, sleep
from scrapy.utils.defer import deferred_from_coro

from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.rate_limiter import SEND_SECONDS, Permit, Sent
from crawlplatform.exceptions import ClosedFirstError

# Most requests are answered sooner than this, and their release then carries the time of sending.
REPORT_SECONDS = 0.2
HANDSHAKE_SECONDS = SEND_SECONDS / 2  # the part of a place's time that is kept for TLS


class SendReporter:
    """Collects the times at which a crawl's requests were sent, and reports many in one call."""

    def __init__(self, backend: AsyncBackend) -> None:
        self._backend = backend
        self._unreported: dict[str, Sent] = {}
        self._is_scheduled = False

    def add(self, permit: Permit, sent_at: float) -> None:
        self._unreported[permit.id] = (permit, sent_at)
        if not self._is_scheduled:
            self._is_scheduled = True
            call_later(REPORT_SECONDS, lambda: deferred_from_coro(self._report()))

    def withdraw(self, permit: Permit) -> bool:
        """Drop a permit's report. Return False if the limiter has already been told."""
        return self._unreported.pop(permit.id, None) is not None

    async def _report(self) -> None:
        sent, self._unreported = list(self._unreported.values()), {}
        self._is_scheduled = False
        if sent:
            with suppress(ClosedFirstError):  # closing while Redis is down
                await self._backend.call(self._backend.limiter.record_sent, sent)


class Sending:
    """Follows one request from its permit to the network.

    The request counts as sent at once, because nothing more is known of the browser's requests or
    of a project's own download handler. Scrapy's HTTP/1.1 client corrects that, step by step.
    """

    def __init__(
        self, backend: AsyncBackend, reporter: SendReporter, permit: Permit, asked_at: float
    ) -> None:
        self._backend, self._reporter, self._permit = backend, reporter, permit
        # The limiter read its clock after `asked_at`, so a time converted with this is never early.
        self._clock_offset = permit.granted_at - asked_at
        self._place_expires_at = asked_at + SEND_SECONDS
        self._sent_at: float | None = None
        self._has_ended = False
        self.on_sent()

    def on_connecting(self) -> None:
        """Take back the assumption that the request has been sent."""
        if self._sent_at is not None and not self._reporter.withdraw(self._permit):
            self._place_expires_at = 0
        self._sent_at = None

    def on_sent(self) -> None:
        if not self._has_ended:
            self._sent_at = time.monotonic()
            self._reporter.add(self._permit, self._sent_at + self._clock_offset)

    def is_too_late(self) -> bool:
        """Whether the request's place in the window could expire before the request is sent."""
        return time.monotonic() > self._place_expires_at - HANDSHAKE_SECONDS

    async def wait_for_new_place(self) -> None:
        asked_at = time.monotonic()
        now, ready = await self._backend.call(self._backend.limiter.reserve, self._permit)
        self._clock_offset = now - asked_at
        self._place_expires_at = asked_at + ready - now + SEND_SECONDS
        await sleep(ready - now)

    async def wait_to_resend(self) -> None:
        """Count the first try as a request of its own, because the site may have read it."""
        self.on_connecting()
        first_try = replace(self._permit, id=f"{self._permit.id}+first")
        sent = [(first_try, time.monotonic() + self._clock_offset)]
        await self._backend.call(self._backend.limiter.record_sent, sent)
        await self.wait_for_new_place()

    def end(self) -> tuple[float, float]:
        """Return the seconds from the permit to the sending, and the seconds since the sending.

        A request that was not seen to leave counts as sent now.
        """
        self._has_ended = True
        self._reporter.withdraw(self._permit)
        now = time.monotonic()
        sent_at = self._sent_at or now
        return sent_at + self._clock_offset - self._permit.granted_at, now - sent_at
