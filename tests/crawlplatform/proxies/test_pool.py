import pytest
from scrapy import Request
from scrapy.exceptions import DownloadConnectionRefusedError
from scrapy.http import Response

from crawlplatform.cluster.health import proxy_health
from crawlplatform.exceptions import ProxyFaultError
from crawlplatform.proxies.errors import ProxyDownError
from crawlplatform.proxies.pool import MAX_OFFERED
from crawlplatform.request_state import MAX_FREE_TRIES, state_of
from crawlplatform.rules.fetch_methods import FetchMethod
from crawlplatform.rules.proxy import PLACEHOLDER, Proxy
from crawlplatform.rules.proxy_faults import NO_ANSWER
from crawlplatform.rules.proxy_tier import Tier
from tests.support.runtime import make_context, run

A, B = Proxy(host="a.test", port=1), Proxy(host="b.test", port=1)
HOME = Proxy(host="home.test", port=1, tier=Tier.RESIDENTIAL)
URL = "http://shop.com/"


def pool_of(*proxies, **settings):
    return make_context(proxies=proxies, **settings).proxies


@pytest.mark.parametrize(
    ("choice", "meta", "tier"),
    [
        ("auto", {}, Tier.DATACENTER),
        ("none", {}, None),
        ("residential", {}, Tier.RESIDENTIAL),
        ("auto", {"proxy": "http://own.test"}, None),
        ("auto", {"proxy": None}, None),
        ("datacenter", {"proxy": None}, Tier.DATACENTER),
        ("auto", {"proxy": "http://env.test", "_scheme_proxy": True}, Tier.DATACENTER),
    ],
)
def test_the_tier_follows_the_job_unless_the_request_has_its_own_proxy(choice, meta, tier):
    assert pool_of(HOME, A, CRAWL_PROXY=choice).tier_for(Request(URL, meta=meta)) == tier


def test_an_escalated_request_uses_the_higher_tier():
    request = Request(URL)
    state_of(request).method = FetchMethod(tier=Tier.RESIDENTIAL)

    assert pool_of(A, HOME).tier_for(request) == Tier.RESIDENTIAL
    assert (pool_of(A, HOME).can_escalate(request), pool_of(A).can_escalate(request)) == (
        True,
        False,
    )


@pytest.mark.parametrize(("at_first", "later"), [([A], []), ([PLACEHOLDER], [PLACEHOLDER])])
def test_a_job_that_has_had_a_proxy_waits_in_an_empty_pool(at_first, later):
    context, request = make_context(proxies=at_first), Request(URL)
    pool = context.proxies

    context.config.rules = context.config.rules.model_copy(update={"proxies": later})

    assert (pool.tier_for(request), offer(pool, request)) == (Tier.DATACENTER, [])
    assert "last proxy was removed" in pool.explain(Tier.DATACENTER)
    assert pool_of().tier_for(request) is None


def offer(pool, request):
    return pool.offer(request, pool.tier_for(request))


def test_a_proxy_that_failed_a_request_is_offered_again_only_if_no_other_is_left():
    pool, request = pool_of(A, B), Request(URL)

    state_of(request).failed_proxies.append(A.id)
    assert offer(pool, request) == [B]
    state_of(request).blocked_proxies.append(B.id)
    assert offer(pool, request) == [A, B]


def test_a_cookie_jar_keeps_its_proxy_until_that_is_down():
    pool = pool_of(A, B)
    first, second = (Request(URL, meta={"cookiejar": 1}) for _ in range(2))
    offer(pool, first)

    assert (pool.assign(first, B), pool.assign(second, A)) == (B, B)
    assert (offer(pool, second), offer(pool, Request(URL))) == ([B], [A, B])
    assert pool.widen_offer(second, Tier.DATACENTER)
    assert offer(pool, second) == [A, B]


def test_a_large_pool_is_offered_in_parts_that_cover_it():
    proxies = [Proxy(host="p.test", port=port) for port in range(1, 2 * MAX_OFFERED + 6)]
    pool = pool_of(*proxies)

    offers = [offer(pool, Request(URL)) for _ in range(3)]

    assert {len(each) for each in offers} == {MAX_OFFERED}
    assert {proxy for each in offers for proxy in each} == set(proxies)


def test_a_proxy_that_takes_no_connection_is_blamed_and_the_next_request_avoids_it():
    async def play():
        context = make_context(proxies=[A, B])
        sent = await context.permits.acquire(request := Request(URL), lambda: 0)
        with pytest.raises(ProxyFaultError):
            await context.permits.release(request, DownloadConnectionRefusedError())
        await context.backend.record_health(proxy_health(B.id))
        later = [await context.permits.acquire(Request(URL), lambda: 0) for _ in range(3)]
        return sent.proxy, {each.proxy for each in later}

    assert run(play()) == (A, {B})


def test_proxies_that_have_never_answered_use_up_none_of_a_requests_tries():
    pool, request = pool_of(A), Request(URL)

    for _ in range(MAX_FREE_TRIES + 1):
        with pytest.raises(ProxyFaultError):
            run(pool.record_outcome(request, A, ProxyDownError(NO_ANSWER)))


@pytest.mark.parametrize(("method", "is_repeated"), [("GET", True), ("POST", False)])
def test_a_gateway_error_is_tried_through_another_proxy_only_if_that_is_safe(method, is_repeated):
    pool, request = pool_of(A, B), Request(URL, method=method)
    offer(pool, request)

    try:
        run(pool.record_outcome(request, A, Response(URL, status=502)))
    except ProxyFaultError:
        assert is_repeated
    else:
        assert not is_repeated
    assert offer(pool, request) == [B]


def test_a_request_that_is_told_to_slow_down_keeps_its_proxy():
    pool, request = pool_of(A, B), Request(URL)
    offer(pool, request)
    pool.assign(request, B)

    run(pool.record_outcome(request, B, Response(URL, status=429)))

    assert offer(pool, request) == [B]
