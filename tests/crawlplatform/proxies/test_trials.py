"""How the rate limiter treats proxies that have not answered, with Redis and without."""

import secrets

import pytest

from crawlplatform.cluster.backend import LocalBackend, RedisBackend
from crawlplatform.cluster.health import Observation, proxy_health
from crawlplatform.cluster.rate_limiter import Permit, PermitRequest
from crawlplatform.rules import proxy_faults
from tests.support.waiting import until


@pytest.fixture(params=["local", pytest.param("redis", marks=pytest.mark.servers)])
def shared(request):
    if request.param == "local":
        return LocalBackend()
    return RedisBackend(request.getfixturevalue("connection"))


def ask(shared, *proxies, domain="a.com"):
    offered = tuple((each, 0) for each in proxies)
    wanted = PermitRequest(domain, "job", secrets.token_hex(8), 1e-6, 100, offered)
    return shared.limiter.exchange([], [wanted])[0]


def take(shared, *proxies, **options):
    return until(lambda: isinstance(answer := ask(shared, *proxies, **options), Permit) and answer)


def test_an_unproven_proxy_carries_one_request_at_a_time_across_domains(shared):
    trial = take(shared, "new")

    wait = ask(shared, "new", domain="b.com")
    assert not isinstance(wait, Permit)
    assert (wait.proxies_down, trial.proxy_failed_recently) == (False, True)
    shared.limiter.refund(trial)
    assert ask(shared, "new", domain="b.com").proxy == "new"
    shared.health.record(proxy_health("new"))
    assert ask(shared, "new", domain="c.com").proxy == "new"


def test_unproven_proxies_together_hold_one_of_a_domains_permits(shared):
    shared.health.record(proxy_health("good"))

    used = [take(shared, "new", "newer", "good").proxy for _ in range(4)]

    assert used == ["new", "good", "good", "good"]
    assert ask(shared, "newer", domain="b.com").proxy == "newer"


def test_a_proxy_that_has_failed_is_unproven_again(shared):
    shared.health.record(proxy_health("old"))
    shared.health.record(Observation("proxy:old", 1e-6, 1e-6, "it failed"))

    take(shared, "old")

    assert not isinstance(ask(shared, "old", domain="b.com"), Permit)


def test_a_silent_proxy_stays_out_of_use_and_shows_its_latest_fault(shared):
    assert shared.health.record(proxy_health("p", proxy_faults.REFUSED)) == pytest.approx(2)

    assert shared.health.record(proxy_health("p", proxy_faults.NO_ANSWER)) == pytest.approx(60)
    assert shared.health.of_proxies(["p"])[0].fault == proxy_faults.NO_ANSWER
