"""The rate limiter of a process that has no Redis.

It follows the Lua files, but leaves out fairness between jobs, permit expiry and batches.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from crawlplatform.cluster.domain_backoff import BackoffState
from crawlplatform.cluster.health import LocalHealthStore, proxy_domain_health, proxy_health
from crawlplatform.cluster.rate_limiter import (
    HEALTHY_SCORE,
    MAX_WAIT,
    SEND_SECONDS,
    TRIAL_POLL_SECONDS,
    Permit,
    PermitRequest,
    Release,
    RequestResult,
    Sent,
    Wait,
    window_of,
)


@dataclass
class DomainState:
    last: float = -math.inf
    paused_until: float = -math.inf
    cause: str = ""
    epoch: int = 0
    streak: int = 0
    backoff: BackoffState = field(default_factory=BackoffState)
    permits: set[str] = field(default_factory=set)
    window: dict[str, float] = field(default_factory=dict)


class LocalRateLimiter:
    def __init__(
        self, health: LocalHealthStore, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._health, self._clock = health, clock
        self._domains: dict[str, DomainState] = defaultdict(DomainState)
        self._proxy_used_at: dict[str, float] = defaultdict(lambda: -math.inf)
        self._trials: dict[str, Permit] = {}  # the permits of unproven proxies, by their ids

    def exchange(
        self, releases: Sequence[Release], requests: Sequence[PermitRequest]
    ) -> list[Permit | Wait]:
        for permit, result in releases:
            self._release(permit, result)
        return list(map(self._acquire, requests))

    def record_sent(self, sent: Sequence[Sent]) -> None:
        for permit, at in sent:
            self._domains[permit.domain].window[permit.id] = min(at, self._clock())

    def reserve(self, permit: Permit) -> tuple[float, float]:
        now, state = self._clock(), self._domains[permit.domain]
        state.window.pop(permit.id, None)
        size, seconds = window_of(permit.interval)
        ready = max(now, _oldest_in_full_window(state, size, now - seconds) + seconds)
        state.window[permit.id] = ready + SEND_SECONDS
        return now, ready

    def renew(self, permits: Collection[Permit]) -> None:
        """These permits end with their process, so they need no expiry."""

    def refund(self, permit: Permit) -> None:
        state = self._domains[permit.domain]
        state.permits.discard(permit.id)
        self._trials.pop(permit.id, None)
        if permit.id in state.window:
            state.window[permit.id] = min(state.window[permit.id], self._clock())

    def block(self, domain: str, status: int, pause: float, cause: str) -> None:
        state = self._domains[domain]
        if pause and (until := self._clock() + pause) > state.paused_until:
            state.paused_until, state.cause = until, cause

    def _acquire(self, request: PermitRequest) -> Permit | Wait:
        now, domain, state = self._clock(), request.domain, self._domains[request.domain]
        if now < state.paused_until:
            return Wait(min(state.paused_until - now, MAX_WAIT), state.cause)
        if isinstance(proxy := self._choose_proxy(request, now), Wait):
            return proxy
        if len(state.permits) >= max(1, request.concurrency // state.backoff.slowdown):
            return Wait(MAX_WAIT)  # or less: a release wakes the process's own waiters
        interval = request.interval * state.backoff.slowdown
        size, seconds = window_of(interval)
        oldest = _oldest_in_full_window(state, size, now - seconds)
        ready = max(state.last + interval, min(oldest, now) + seconds)
        if now < ready:
            return Wait(min(ready - now, MAX_WAIT))
        state.last = max(ready, now - min(interval / 4, 0.01))
        state.permits.add(request.permit_id)
        state.window[request.permit_id], self._proxy_used_at[proxy] = now + SEND_SECONDS, now
        health = self._health.get(proxy_health(proxy).subject)
        is_trial = bool(proxy) and not health.is_proven
        failed_recently = (
            is_trial
            or health.score < HEALTHY_SCORE
            or self._health.get(proxy_domain_health(proxy, domain).subject).strikes > 0
        )
        grant = (now, state.epoch, state.backoff, proxy, failed_recently)
        permit = Permit(domain, request.permit_id, *grant, interval=interval)
        if is_trial:
            self._trials[permit.id] = permit
        return permit

    def _choose_proxy(self, request: PermitRequest, now: float) -> str | Wait:
        def rank(id_: str) -> tuple[bool, float]:
            on_domain = self._health.get(proxy_domain_health(id_, request.domain).subject)
            return bool(on_domain.cooling_seconds), self._proxy_used_at[id_]

        def free_from(id_: str, interval: float) -> float:
            trials = self._trials.values()
            is_busy = any(id_ == each.proxy or request.domain == each.domain for each in trials)
            must_wait = is_busy and not self._health.get(proxy_health(id_).subject).is_proven
            return now + TRIAL_POLL_SECONDS if must_wait else self._proxy_used_at[id_] + interval

        if not request.proxies:
            return ""
        free_at = {
            id_: free_from(id_, interval)
            for id_, interval in request.proxies
            if not self._health.get(proxy_health(id_).subject).cooling_seconds
        }
        if not free_at:
            return Wait(MAX_WAIT, proxies_down=True)
        free = [id_ for id_, moment in free_at.items() if moment <= now]
        return min(free, key=rank) if free else Wait(min(min(free_at.values()) - now, MAX_WAIT))

    def _release(self, permit: Permit, result: RequestResult) -> None:
        state, step = self._domains[permit.domain], result.step
        state.permits.discard(permit.id)
        self._trials.pop(permit.id, None)
        self.record_sent([(permit, permit.granted_at + result.arrival_delay)])
        is_current = permit.epoch == state.epoch
        state.streak += is_current
        if (state.streak if is_current else 1) < step.in_a_row:
            return
        if is_current:
            state.backoff, state.streak = step.state, 0
            state.epoch += bool(step.pause)
        self.block(permit.domain, 0, step.pause, step.cause)


def _oldest_in_full_window(state: DomainState, size: int, start: float) -> float:
    """Return the time of the request that must leave the window before another can enter it."""
    if len(state.window) >= size:
        state.window = {id_: at for id_, at in state.window.items() if at > start}
    return sorted(state.window.values())[-size] if len(state.window) >= size else -math.inf
