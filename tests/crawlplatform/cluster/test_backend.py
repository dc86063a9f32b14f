"""The local backend and the Redis backend, held to the same rules."""

import secrets
import time
from bisect import bisect_left
from dataclasses import replace
from heapq import heappop, heappush
from itertools import accumulate, count, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from redis import ResponseError

from crawlplatform.cluster import redis_limiter
from crawlplatform.cluster.backend import LocalBackend, RedisBackend
from crawlplatform.cluster.connection import PREFIX, Connection, domain_keys
from crawlplatform.cluster.domain_backoff import BackoffState, next_step
from crawlplatform.cluster.health import (
    HEALTH_PREFIX,
    Observation,
    proxy_domain_health,
    proxy_health,
)
from crawlplatform.cluster.local_limiter import LocalRateLimiter
from crawlplatform.cluster.rate_limiter import (
    SEND_SECONDS,
    Permit,
    PermitRequest,
    RequestResult,
    Wait,
)
from crawlplatform.errors import UnavailableError
from tests.support.ports import spare_port
from tests.support.waiting import until

INSTANT = 1e-6


@pytest.fixture
def shared(redis):
    redis.wipe()
    return RedisBackend(Connection(redis.url))


@pytest.fixture(params=["local", pytest.param("redis", marks=pytest.mark.servers)])
def rate_backend(request):
    return LocalBackend() if request.param == "local" else request.getfixturevalue("shared")


def ask(
    rate_backend,
    *,
    job="job",
    interval=INSTANT,
    concurrency=100,
    domain="a.com",
    proxies=(),
    count=1,
):
    asks = [PermitRequest(domain, job, secrets.token_hex(8), interval, concurrency, proxies, count)]
    return rate_backend.limiter.exchange([], asks)[0]


def take(rate_backend, **options):
    return until(lambda: isinstance(answer := ask(rate_backend, **options), Permit) and answer)


def give_back(rate_backend, permit, status=200, retry_after=None, **receipt):
    reaction = next_step(permit.backoff, status, retry_after)
    rate_backend.limiter.exchange([(permit, RequestResult(status, reaction, **receipt))], [])


def test_permits_are_an_interval_apart_and_domains_are_independent(rate_backend):
    permits = [take(rate_backend, interval=0.25) for _ in range(3)]

    assert all(b.granted_at - a.granted_at >= 0.24 for a, b in pairwise(permits))
    assert isinstance(ask(rate_backend, interval=600), Wait)
    assert isinstance(ask(rate_backend, interval=600, domain="b.com"), Permit)


def test_no_more_permits_are_out_than_the_concurrency(rate_backend):
    first, _ = take(rate_backend, concurrency=2), take(rate_backend, concurrency=2)
    assert isinstance(ask(rate_backend, concurrency=2), Wait)

    give_back(rate_backend, first)

    assert isinstance(ask(rate_backend, concurrency=2), Permit)


def test_a_request_that_was_held_up_counts_from_when_it_arrived(rate_backend):
    first = take(rate_backend, interval=1)

    time.sleep(0.5)
    give_back(rate_backend, first, arrival_delay=0.5)

    assert take(rate_backend, interval=1).granted_at - first.granted_at >= 1.499


def test_a_reserved_place_starts_when_the_window_has_room(rate_backend):
    permit = take(rate_backend, interval=600)
    now, ready = rate_backend.limiter.reserve(permit)
    assert ready == now  # its own old place is not in its way

    rate_backend.limiter.record_sent([(replace(permit, id="other"), now)])

    assert rate_backend.limiter.reserve(permit)[1] == pytest.approx(now + 600, abs=1e-3)


@pytest.mark.servers
def test_a_request_is_unsent_until_it_is_reported_or_refunded(shared, redis):
    def unsent():
        seconds, microseconds = client.time()
        return set(client.zrangebyscore(key, seconds + microseconds / 1e6 + 1e-3, "+inf"))

    client, [key] = Connection(redis.url).redis, domain_keys("a.com", "window")
    reported, refunded, released, held = (take(shared) for _ in range(4))

    shared.limiter.record_sent([(reported, reported.granted_at + 3600)])  # the clock stepped back
    shared.limiter.refund(refunded)
    give_back(shared, released, arrival_delay=3600)

    assert unsent() <= {held.id.encode()}


@pytest.mark.servers
def test_a_domain_and_its_proxies_go_on_when_the_clock_of_redis_steps_back(shared, redis):
    proxies = (("a", 0),)
    give_back(shared, take(shared, proxies=proxies), 429, retry_after=0.05)
    client = Connection(redis.url).redis
    [state, window] = domain_keys("a.com", "account", "window")
    client.zincrby(window, 3600, client.zrange(window, 0, 0)[0])
    for key, field in (
        (state, "last"),
        (state, "paused_until"),
        (f"{HEALTH_PREFIX}proxy:a", "used_at"),
    ):
        client.hincrbyfloat(key, field, 3600)

    assert take(shared, interval=0.3, proxies=proxies).proxy == "a"


def test_a_refusal_pauses_every_job_and_says_why(rate_backend):
    give_back(rate_backend, take(rate_backend), 429, retry_after=600)

    assert ask(rate_backend, job="other") == Wait(1.0, "it answered HTTP 429")


def test_requests_that_were_in_flight_together_are_one_strike(rate_backend):
    permits = [take(rate_backend) for _ in range(3)]

    for permit, status in zip(permits, (429, 429, 200), strict=True):
        give_back(rate_backend, permit, status, retry_after=0.05)

    assert take(rate_backend).backoff == BackoffState(strikes=1, slowdown=2)


def test_ten_failures_in_a_row_earn_a_rest_even_if_they_overlap_and_scattered_ones_do_not(
    rate_backend,
):
    for status in [500] * 9 + [200] + [None] * 9 + [404]:
        give_back(rate_backend, take(rate_backend), status)
    permits = [take(rate_backend) for _ in range(10)]
    assert permits[0].backoff == BackoffState()

    for permit in permits:
        give_back(rate_backend, permit, 500)

    assert ask(rate_backend) == Wait(1.0, "10 requests in a row failed")


def test_proxies_take_turns_unless_they_are_down_capped_or_refused(rate_backend):
    def turns(count, **options):
        proxies = (("a", 0), ("b", 0), ("c", 0), ("capped", 600))
        return [take(rate_backend, proxies=proxies, **options).proxy for _ in range(count)]

    for proxy in ("a", "b", "c", "capped"):
        rate_backend.health.record(proxy_health(proxy))
    assert turns(7) == ["a", "b", "c", "capped", "a", "b", "c"]
    rate_backend.health.record(Observation("proxy:a", 600, 600, "down"))
    rate_backend.health.record(proxy_domain_health("b", "a.com", "403"))
    assert (turns(2), turns(2, domain="b.com")) == (["c", "c"], ["b", "c"])
    assert ask(rate_backend, proxies=(("a", 0),)).proxies_down
    assert take(
        rate_backend, proxies=(("a", 0), ("b", 0))
    ).proxy_failed_recently  # refused is better than none
    rate_backend.health.record(proxy_health("a"))
    assert turns(1) == ["a"]


def test_a_cool_down_doubles_for_each_incident_and_a_good_mark_ends_it(rate_backend):
    brief, long = Observation("x", 1e-4, 600, "bad"), Observation("x", 100, 300, "bad")
    rate_backend.health.record(brief)

    assert (
        round(until(lambda: (seconds := rate_backend.health.record(long)) > 1 and seconds)) == 200
    )
    assert 190 < rate_backend.health.record(long) <= 200
    assert rate_backend.health.record(Observation("x", 100, 300)) == 0
    assert round(rate_backend.health.record(long)) == 100


def test_many_locks_are_extended_or_released_except_those_of_another_holder(rate_backend):
    cache = rate_backend.cache
    for name, holder in (("kept", "a"), ("released", "a"), ("theirs", "b")):
        cache.lock(name, holder, 600)

    cache.lock_many({"kept": 600, "released": 0, "theirs": 0, "expired": 600}, "a")

    names = ("kept", "released", "theirs", "expired")
    assert [name for name in names if cache.lock(name, "c", 600)] == ["released"]


def test_notes_and_locks_expire_and_a_lock_has_one_holder(rate_backend):
    rate_backend.cache.set("note", b"\xff", 0.2)
    assert rate_backend.cache.lock("lock", "a", 600)
    assert not rate_backend.cache.lock("lock", "b", 0)
    assert rate_backend.cache.lock("lock", "a", 0.2)

    until(lambda: rate_backend.cache.lock("lock", "b", 600))
    assert rate_backend.cache.get("note") is None
    assert rate_backend.cache.lock("lock", "b", 0)
    assert rate_backend.cache.lock("lock", "a", 600)


@pytest.mark.servers
def test_a_dead_processs_permit_expires_and_a_renewed_one_does_not(shared, monkeypatch):
    monkeypatch.setattr(redis_limiter, "PERMIT_SECONDS", 2)
    alive, _dead = take(shared, concurrency=2), take(shared, concurrency=2)
    monkeypatch.setattr(redis_limiter, "PERMIT_SECONDS", 600)
    shared.limiter.renew([alive])

    take(shared, concurrency=2)

    assert isinstance(ask(shared, concurrency=2), Wait)


@pytest.mark.servers
def test_the_job_that_has_waited_longest_goes_first_unless_it_never_comes_back(shared):
    take(shared, job="greedy")
    assert isinstance(ask(shared, job="patient", interval=600), Wait)

    assert isinstance(ask(shared, job="greedy"), Wait)
    assert isinstance(ask(shared, job="patient"), Permit)
    assert isinstance(ask(shared, job="dead", interval=600), Wait)
    take(shared, job="greedy")


@pytest.mark.servers
def test_traffic_is_counted(shared):
    permits = [take(shared) for _ in range(5)]
    for permit, status in zip(permits, (200, 404, 403, None, 429), strict=True):
        give_back(shared, permit, status, retry_after=600, latency=0.2, waited=1)

    [traffic] = shared.traffic.of(shared.traffic.all_domains())

    assert (traffic.requests, traffic.successes, traffic.blocks, traffic.errors) == (5, 2, 2, 1)
    assert (traffic.latency_seconds, traffic.waited_seconds) == (0.2, 5)
    assert traffic.backing_off_because == "it answered HTTP 429"


def test_an_outage_is_explained_without_the_password():
    with pytest.raises(UnavailableError, match="Redis does not answer") as raised:
        RedisBackend(Connection(f"redis://:hunter2@127.0.0.1:{spare_port()}")).ping()

    assert "hunter2" not in str(raised.value)


@pytest.mark.servers
def test_a_full_redis_is_an_outage_and_a_key_of_the_wrong_type_is_not(shared, redis):
    client = Connection(redis.url).redis
    client.rpush(f"{PREFIX}:note", "x")
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        shared.cache.get("note")

    client.config_set("maxmemory", 1)
    try:
        with pytest.raises(UnavailableError, match="maxmemory"):
            shared.cache.lock("lock", "a", 1)
    finally:
        client.config_set("maxmemory", 0)


@given(
    st.sampled_from([1, 3, 10]),
    st.lists(st.tuples(st.floats(0, 0.3), st.floats(0, 8), st.floats(0, 8)), min_size=30),
)
def test_no_second_has_more_requests_than_the_rate_however_late_each_is_sent(rate, steps):
    """A step has a pause, and the times that its request takes to connect and to be reported."""
    now, sent, events, order = 0.0, [], [], count()
    rate_backend = LocalBackend()
    limiter = rate_backend.limiter = LocalRateLimiter(rate_backend.health, lambda: now)

    def at(moment, action, *arguments):
        heappush(events, (moment, next(order), action, arguments))

    def start(connecting, reporting):
        if isinstance(permit := ask(rate_backend, interval=1 / rate, concurrency=999), Permit):
            at(now + connecting, connected, permit, reporting)

    def connected(permit, reporting):
        is_late = now > permit.granted_at + SEND_SECONDS
        at(limiter.reserve(permit)[1] if is_late else now, send, permit, reporting)

    def send(permit, reporting):
        sent.append(now)
        at(now + reporting, limiter.record_sent, [(permit, now)])

    for moment, (_, *delays) in zip(accumulate(step[0] for step in steps), steps, strict=True):
        at(moment, start, *delays)
    while events:
        now, _, action, arguments = heappop(events)
        action(*arguments)

    assert max(bisect_left(sent, moment + 0.999) - n for n, moment in enumerate(sent)) <= rate


@pytest.mark.servers
def test_a_domain_is_blocked_after_three_refusals_in_a_row_until_it_lets_requests_in(shared):
    def answer(*statuses):
        for status in statuses:
            give_back(shared, take(shared), status, retry_after=0.001)
        return shared.traffic.of(["a.com"])[0].blocked_because

    for permit in [take(shared) for _ in range(4)]:  # in flight together, and so one refusal
        give_back(shared, permit, 429, retry_after=0.5)

    assert answer(429, 200, 200, 200, 429, 200, 429) == ""
    assert shared.traffic.recently_blocked(10) == []
    assert answer(503) == "it answered HTTP 503"
    assert shared.traffic.recently_blocked(10) == ["a.com"]
    assert answer(200, 200, 200) == ""


@pytest.mark.servers
def test_a_bunch_has_only_the_permits_that_have_fallen_due_and_fit_the_concurrency(shared):
    assert take(shared, interval=0.01, count=50, domain="slow.com").count == 1
    assert take(shared, interval=0.002, count=50, domain="quick.com").count <= 5

    bunch = take(shared, count=50, concurrency=8).batch()
    assert (len(bunch), isinstance(ask(shared, concurrency=8), Wait)) == (8, True)

    for permit in bunch[5:]:
        give_back(shared, permit)
    assert take(shared, count=50, concurrency=8).count == 3


@pytest.mark.servers
def test_a_redis_that_is_full_does_not_pass_for_one_that_works(shared, redis):
    client = Connection(redis.url).redis
    shared.ping()

    client.config_set("maxmemory", 1)
    try:
        with pytest.raises(UnavailableError, match="maxmemory"):
            shared.ping()
    finally:
        client.config_set("maxmemory", 0)


@pytest.mark.servers
def test_bunches_keep_to_the_rate(shared):
    times = []
    while len(times) < 600:
        answer = ask(shared, interval=1 / 500, count=50, concurrency=10_000)
        if isinstance(answer, Permit):
            times += [answer.granted_at] * answer.count
            shared.limiter.record_sent([(each, answer.granted_at) for each in answer.batch()])

    assert max(bisect_left(times, at + 1) - index for index, at in enumerate(times)) <= 500
