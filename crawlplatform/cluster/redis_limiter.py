"""The rate limiter that a cluster shares. Each atomic step is a Lua file, on Redis's clock."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

from crawlplatform.cluster.connection import Connection, LuaCall, domain_keys
from crawlplatform.cluster.domain_backoff import REFUSALS, BackoffState, is_server_failure
from crawlplatform.cluster.health import HEALTH_PREFIX, KEEP_HEALTH_SECONDS
from crawlplatform.cluster.rate_limiter import (
    BATCH_SECONDS,
    FORGET_SECONDS,
    HEALTHY_SCORE,
    MAX_WAIT,
    PERMIT_SECONDS,
    SEND_SECONDS,
    TRIAL_POLL_SECONDS,
    Permit,
    PermitRequest,
    Release,
    Sent,
    Wait,
    window_of,
)
from crawlplatform.cluster.traffic import (
    BLOCKED,
    MAX_SUCCESSES_WHILE_BLOCKED,
    RECENT,
    REFUSALS_IN_A_ROW,
)

KEEP_COUNTS_SECONDS = 7 * 86400
MAX_RELEASES_PER_CALL = 500  # Lua unpacks no more than a few thousand values


class RedisRateLimiter:
    def __init__(self, connection: Connection) -> None:
        self._run_all = connection.run_all

    def exchange(
        self, releases: Sequence[Release], requests: Sequence[PermitRequest]
    ) -> list[Permit | Wait]:
        calls = [call for group in _group_similar(releases) for call in _release_calls(group)]
        replies = self._run_all([*calls, *map(_acquire_call, requests)])[len(calls) :]
        return list(map(_parse_reply, requests, replies))

    def record_sent(self, sent: Sequence[Sent]) -> None:
        self._run_all(
            [
                ("sent", domain_keys(permit.domain, "window"), [permit.id, at, FORGET_SECONDS])
                for permit, at in sent
            ]
        )

    def reserve(self, permit: Permit) -> tuple[float, float]:
        keys = domain_keys(permit.domain, "window")
        arguments = [permit.id, *window_of(permit.interval), SEND_SECONDS, FORGET_SECONDS]
        [(now, ready)] = self._run_all([("reserve", keys, arguments)])
        return float(now), float(ready)

    def renew(self, permits: Collection[Permit]) -> None:
        self._run_all(
            [
                ("renew", domain_keys(each.domain, "permits"), [each.id, PERMIT_SECONDS])
                for each in permits
            ]
        )

    def refund(self, permit: Permit) -> None:
        self._run_all([("refund", domain_keys(permit.domain, "permits", "window"), [permit.id])])

    def block(self, domain: str, status: int, pause: float, cause: str) -> None:
        arguments = [_counter_for(status), pause, cause, FORGET_SECONDS]
        block: LuaCall = ("block", domain_keys(domain, "account", "counts"), arguments)
        self._run_all([block, *([_refuse_call(domain, pause, cause)] if pause else [])])


def _acquire_call(request: PermitRequest) -> LuaCall:
    keys = domain_keys(request.domain, "account", "permits", "window", "line", "due")
    limit = [request.interval, request.concurrency, PERMIT_SECONDS, MAX_WAIT, FORGET_SECONDS]
    proxies = [f"{HEALTH_PREFIX}proxy:", request.domain, json.dumps(request.proxies), HEALTHY_SCORE]
    others = [KEEP_HEALTH_SECONDS, request.count, BATCH_SECONDS, SEND_SECONDS, TRIAL_POLL_SECONDS]
    return "acquire", keys, [request.job, request.permit_id, *limit, *proxies, *others]


def _parse_reply(request: PermitRequest, reply: list[Any]) -> Permit | Wait:
    kind, *rest = reply
    if kind == b"no_proxy":
        return Wait(MAX_WAIT, proxies_down=True)
    if kind == b"wait":
        return Wait(float(rest[0]), rest[1].decode())
    now, epoch, strikes, slowdown, proxy, failed_recently, count, next_in = rest
    backoff = BackoffState(int(strikes), float(slowdown))
    grant = (float(now), int(epoch), backoff, proxy.decode(), bool(failed_recently))
    interval = request.interval * backoff.slowdown
    return Permit(request.domain, request.permit_id, *grant, count, float(next_in), interval)


def _group_similar(releases: Sequence[Release]) -> Iterator[list[Release]]:
    """Group consecutive successes on one domain, which release.lua can take in one call."""

    def key(release: Release) -> object:
        permit, result = release
        succeeded = _counter_for(result.status) == "successes"
        return (permit.domain, permit.epoch, permit.backoff) if succeeded else permit.id

    for start in range(0, len(releases), MAX_RELEASES_PER_CALL):
        for _, group in groupby(releases[start : start + MAX_RELEASES_PER_CALL], key):
            yield list(group)


def _release_calls(group: Sequence[Release]) -> Iterator[LuaCall]:
    permit, result = group[0]
    keys = [*domain_keys(permit.domain, "account", "permits", "window", "counts"), RECENT]
    step = result.step
    arguments = [
        *(permit.domain, permit.epoch, step.state.strikes, step.state.slowdown),
        *(step.cause, step.pause, step.in_a_row, _counter_for(result.status)),
        *(sum(each.latency for _, each in group), sum(each.waited for _, each in group)),
        *(FORGET_SECONDS, KEEP_COUNTS_SECONDS),
        *(part for own, each in group for part in (own.granted_at + each.arrival_delay, own.id)),
    ]
    yield "release", keys, arguments
    if result.status in REFUSALS:
        yield _refuse_call(permit.domain, step.pause, step.cause)


def _refuse_call(domain: str, pause: float, cause: str) -> LuaCall:
    rule = [REFUSALS_IN_A_ROW, MAX_SUCCESSES_WHILE_BLOCKED, KEEP_COUNTS_SECONDS]
    return "refuse", [*domain_keys(domain, "counts"), BLOCKED], [domain, pause, cause, *rule]


def _counter_for(status: int | None) -> str:
    if status in (403, *REFUSALS):
        return "blocks"
    return "errors" if is_server_failure(status) else "successes"
