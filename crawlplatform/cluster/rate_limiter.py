"""The rate limiter's interface. A request needs a permit before it is sent to a site.

The limiter grants a permit for a domain when all of these hold:

- The domain is not paused.
- A whole interval has passed since the last permit, which spreads requests out.
- The domain's sliding window has room. A request can be delayed between its permit and the site,
  so the interval alone is not enough. A permit therefore occupies a place in the window until its
  request has been sent, and for the window's length after that.
- Fewer permits are held than the domain's concurrency. A permit expires unless it is renewed.
- No other job has waited longer.
- If proxies were offered, one of them is up and within its own rate limit. One that has not
  answered since its last failure, or ever, is unproven. It gets one permit at a time, and all
  unproven proxies together get only one of a domain's permits.

Above 200 requests a second, a round trip to Redis would cost more than the request. So one call can
grant a batch of all the permits that became due in the past 10 ms.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from crawlplatform.cluster.domain_backoff import BackoffState, BackoffStep

PERMIT_SECONDS = 10.0
SEND_SECONDS = 5.0  # an unreported request counts as sent this long after its permit
MAX_WAIT = 1.0  # between two tries for a permit, so that a changed rule takes effect quickly
FORGET_SECONDS = 600.0  # how long an idle domain's back-off is remembered
BATCH_SECONDS = 0.01
HEALTHY_SCORE = 0.99
TRIAL_POLL_SECONDS = 0.05  # the wait for a request through an unproven proxy to end


@dataclass(frozen=True)
class PermitRequest:
    domain: str
    job: str
    permit_id: str
    interval: float
    concurrency: int
    proxies: tuple[tuple[str, float], ...] = ()
    """The id of each proxy on offer, and the minimum seconds between two of its requests."""
    count: int = 1


@dataclass(frozen=True)
class Permit:
    domain: str
    id: str
    granted_at: float
    epoch: int
    """The domain's number of pauses. A result from before the last pause changes no back-off."""
    backoff: BackoffState
    proxy: str = ""
    proxy_failed_recently: bool = False
    """The proxy's successes are reported only if this is set, to save calls to Redis.

    It is also set for an unproven proxy.
    """
    count: int = 1
    next_in: float = 0.0
    """Seconds until the domain's next permit can be due."""
    interval: float = 1.0
    """The domain's interval when the permit was granted, with its slowdown."""

    def batch(self) -> list["Permit"]:
        """This permit, and the others that were granted with it."""
        return [self, *(replace(self, id=f"{self.id}+{n}") for n in range(1, self.count))]


@dataclass(frozen=True)
class Wait:
    """The limiter's answer when it grants no permit."""

    seconds: float
    paused_because: str = ""
    proxies_down: bool = False


@dataclass(frozen=True)
class RequestResult:
    status: int | None
    step: BackoffStep
    latency: float = 0.0
    waited: float = 0.0
    arrival_delay: float = 0.0
    """An estimate of how long after its permit the request reached the site."""


Release = tuple[Permit, RequestResult]
Sent = tuple[Permit, float]  # with the time of sending, on the limiter's clock


class RateLimiter(Protocol):
    """Any call may raise UnavailableError, and is then safe to repeat."""

    def exchange(
        self, releases: Sequence[Release], requests: Sequence[PermitRequest]
    ) -> list[Permit | Wait]:
        """Release permits, and then answer each request for a new one."""

    def record_sent(self, sent: Sequence[Sent]) -> None: ...

    def reserve(self, permit: Permit) -> tuple[float, float]:
        """Give a permit the next free place in the window. Return the time, and when it starts."""

    def renew(self, permits: Collection[Permit]) -> None: ...

    def refund(self, permit: Permit) -> None:
        """Release a permit without a result, so that the domain's back-off does not change."""

    def block(self, domain: str, status: int, pause: float, cause: str) -> None:
        """Count a response with this status as a block page, and pause the domain."""


def window_of(interval: float) -> tuple[int, float]:
    """Return how many requests a domain's window holds, and its length. acquire.lua agrees."""
    size = max(1, math.floor(1 / interval + 1e-9))
    return size, size * interval
