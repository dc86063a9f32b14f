"""The proxy pool and request headers. The tests check what reaches the site, and from where."""

import os
import signal
from collections import Counter
from contextlib import ExitStack, closing
from itertools import pairwise

import pytest

from tests.support.cluster import Cluster
from tests.support.ports import spare_port
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply, Site, page, redirect
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

DOMAIN = "127.0.0.1"
CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36"
)
FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    env = {"CRAWL_REDIS_URL": redis.url, "CRAWL_USER_AGENTS": f"{CHROME}|{FIREFOX}"}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        cluster.add_node("a")
        cluster.api.deploy("testbed")
        yield cluster


@pytest.fixture
def proxies(api, redis):
    redis.wipe()
    api.limit(DOMAIN)
    with ExitStack() as stack:
        yield [stack.enter_context(Tinyproxy(number)) for number in range(1, 5)]


def health_of(api, proxy):
    listed = api.all("/api/proxies")
    return next(each for each in listed if each["address"].endswith(f":{proxy.port}"))["standing"]


def test_with_half_the_proxies_dead_nothing_is_lost_or_goes_direct_and_a_revived_one_returns(
    cluster, api, site, proxies
):
    a, b, dead, locked = proxies
    api.use_proxies(a.line, b.line, dead.line, f"{locked.line}wrong")
    dead.kill()
    with closing(Site(https=True)) as secure:
        site.fill(20)
        secure.fill(20)
        args = {"sites": f"{site.url},{secure.url}", "count": 20}
        settings = {"RETRY_ENABLED": False, "LOG_LEVEL": "DEBUG", "CRAWL_REQUEST_LOG": True}

        job = api.finish("many", args=args, settings=settings)

        assert (job["items"], job["complete"]) == (40, True)
        assert set(site.peers + secure.peers) <= {a.exit, b.exit}
    assert api.get(f"/api/domains/{DOMAIN}")["traffic"]["errors"] == 0
    listing = cluster.crawlctl("proxies").stdout
    assert "it takes no connection" in listing
    assert "it refuses the login" in listing
    shown = api.log(job["id"]) + listing + str(api.all("/api/proxies"))
    assert [word for word in ("hunter2", "customer", "Y3VzdG9t") if word in shown] == []

    dead.start()
    until(lambda: not health_of(api, dead)["fault"])
    api.finish("many", args={"sites": site.url, "count": 20})
    assert dead.exit in site.peers


def test_a_job_that_is_meant_to_use_proxies_waits_and_says_why(api, site, proxies):
    url, (cheap, costly, *_) = site.chain(2), proxies
    api.use_proxies(cheap.line)
    cheap.kill()

    auto = api.submit("reporter", args={"urls": url})
    api.wait(auto, lambda job: "no datacenter proxy works" in job["message"])
    tiered = api.submit("reporter", args={"urls": url}, proxy="residential")
    api.wait(tiered, lambda job: "the pool has no residential proxy" in job["message"])
    assert site.hits == []

    cheap.start()
    assert api.wait(auto)["complete"], api.log(auto)
    api.call("POST", "/api/proxies", {"text": costly.line, "tier": "residential"})
    assert api.wait(tiered)["complete"]
    assert api.finish("reporter", args={"urls": url}, proxy="none")["complete"]
    hits = zip(site.paths(), site.peers, strict=True)
    assert [peer for path, peer in hits if path == "/1"] == [cheap.exit, costly.exit, DOMAIN]
    assert site.peers.count(DOMAIN) == 2
    assert "Proxy-Authorization" not in api.items(auto)[0]["seen"]


def test_a_proxy_that_hangs_costs_no_retry(api, site, proxies):
    good, frozen, *_ = proxies
    site.fill(4)
    api.use_proxies(good.line, frozen.line)
    frozen.process.send_signal(signal.SIGSTOP)
    settings = {"RETRY_ENABLED": False, "ROBOTSTXT_OBEY": False}

    job = api.finish("many", args={"sites": site.url, "count": 4}, settings=settings)

    assert job["items"] == 4
    until(lambda: health_of(api, frozen)["fault"] == "it does not answer")


@pytest.mark.parametrize("engine", ["http", "browser"])
def test_removing_the_last_proxy_sends_no_attempt_of_a_running_job_direct(
    api, site, proxies, engine
):
    def waits(job):
        return "last proxy was removed" in job["message"]

    first, second, *_ = proxies
    api.use_proxies(first.line)
    site.web(500)
    job = api.submit("follow", args={"url": f"{site.url}/0"}, engine=engine, retries=1)
    attempt = api.running(job, items=1)

    api.use_proxies()

    api.wait(job, waits)
    os.kill(attempt["pid"], signal.SIGKILL)
    api.wait(job, lambda job: len(job["attempts"]) == 2 and waits(job))
    api.use_proxies(second.line)
    until(lambda: second.exit in site.peers)
    api.call("POST", f"/api/jobs/{job}/cancel")
    api.wait(job)
    assert set(site.peers) == {first.exit, second.exit}


def test_a_gateway_whose_upstream_is_down_costs_no_retry(api, site, proxies):
    site.fill(10)
    with Tinyproxy(9, f"Upstream http {DOMAIN}:{spare_port()}") as gateway:
        api.use_proxies(proxies[0].line, gateway.line)

        args = {"sites": site.url, "count": 10}
        job = api.finish("many", args=args, settings={"RETRY_ENABLED": False})

        assert (job["items"], health_of(api, gateway)["strikes"] > 0) == (10, True)
    assert api.get(f"/api/domains/{DOMAIN}")["traffic"]["errors"] == 0


def test_a_dead_site_is_not_blamed_on_the_proxies(api, proxies):
    api.use_proxies(proxies[0].line)

    job = api.finish(
        "follow",
        args={"url": f"https://{DOMAIN}:{spare_port()}"},
        settings={"ROBOTSTXT_OBEY": False},
    )

    assert (job["reason"], health_of(api, proxies[0])["strikes"]) == ("no_response", 0)


def test_proxies_and_agents_rotate_within_caps_and_a_domains_headers_stay_with_it(
    api, site, proxies
):
    api.use_proxies(*(f"{proxy.line} rate=4/s" for proxy in proxies[:2]))
    until(lambda: api.get("/api/proxies/summary")["health"]["healthy"] == 2)
    shown = api.limit(DOMAIN, headers={"X-Api-Key": "open sesame", "Accept-Language": "de"})
    api.limit(DOMAIN, **shown["rule"])
    site.fill(11)
    site.pages |= {
        "/0": redirect(f"{site.url.replace(DOMAIN, 'localhost')}/away"),
        "/away": page("x"),
    }

    assert api.finish("many", args={"sites": site.url, "count": 11})["items"] == 11

    assert shown["rule"]["headers"] == {"X-Api-Key": "***", "Accept-Language": "de"}
    assert set(Counter(site.peers).values()) == {7}
    assert site.times()[-1] - site.times()[0] >= 1.25  # the caps make it 1.5 s
    sent = [headers for _, headers, _ in site.hits]
    assert {(each["User-Agent"], each["Sec-Ch-Ua-Platform"]) for each in sent} == {
        (CHROME, '"Windows"'),
        (FIREFOX, None),
    }
    assert {(each["Host"].partition(":")[0], each["X-Api-Key"]) for each in sent} == {
        (DOMAIN, "open sesame"),
        ("localhost", None),
    }


def test_a_session_keeps_its_proxy_its_cookies_and_its_agent(api, site, proxies):
    api.use_proxies(*(proxy.line for proxy in proxies))
    for name in "ab":
        site.pages |= {f"/{name}/{n}": page(n, f"/{name}/{n + 1}") for n in range(6)}
        site.pages[f"/{name}/0"].headers["Set-Cookie"] = f"who={name}"

    api.finish("sessions", args={"url": site.url})

    sessions = {
        (path[1], peer, headers["User-Agent"], headers["Cookie"] or f"who={path[1]}")
        for (path, headers, _), peer in zip(site.hits, site.peers, strict=True)
        if path != "/robots.txt"
    }
    assert sorted(cookie for *_, cookie in sessions) == ["who=a", "who=b"]
    assert site.headers_of("/a/5")[0]["Cookie"] == "who=a"


def test_a_429_is_waited_out_at_the_same_address(api, site, proxies):
    api.use_proxies(proxies[0].line, proxies[1].line, f"{proxies[2].line} tier=residential")
    api.limit(DOMAIN, ladder=["browser", "residential"])
    replies = iter([Reply(status=429, headers={"Retry-After": 1})] * 2 + [page("at last")])
    site.pages["/"] = lambda: next(replies)

    job = api.finish("follow", args={"url": site.url}, engine="auto", settings={"RETRY_TIMES": 2})

    assert job["complete"], job["message"]
    assert len(set(site.peers[1:])) == 1
    assert all(later - earlier >= 1 for earlier, later in pairwise(site.times()[1:]))


def test_a_block_leads_to_a_more_expensive_tier_only_if_the_operator_allows_it(
    cluster, api, site, proxies
):
    *cheap, costly = proxies
    api.use_proxies(*(each.line for each in cheap), f"{costly.line} tier=residential")
    site.pages["/"] = lambda: page("in") if site.current.peer == costly.exit else Reply("no", 403)

    refused = api.finish("follow", args={"url": site.url})
    assert (refused["reason"], costly.exit in site.peers) == ("no_response", False)
    assert len(set(site.peers[1:])) == len(site.peers[1:]) == 2

    api.limit(DOMAIN, ladder=["residential"])
    assert api.finish("follow", args={"url": site.url})["complete"]
    site.peers.clear()
    assert api.finish("follow", args={"url": site.url})["complete"]
    assert site.peers == [costly.exit]
    assert "http, residential HTTP 403" in " ".join(cluster.crawlctl("domains").stdout.split())


def test_a_list_is_added_whole_or_not_at_all(cluster, api):
    api.use_proxies()
    file = cluster.folder / "proxies.txt"
    gateway = f"127.0.0.1:{spare_port()}"
    file.write_text(f"\ufeff# ours\r\n{gateway}:a:p#1\r\n\r\nb:p@2@{gateway}\r\n", newline="")
    assert (
        cluster.crawlctl("proxies", "add", file).stdout
        == "Read 2: 2 added, 0 changed, 0 unchanged, 0 removed.\n"
    )

    file.write_text(f"{gateway}\nsocks4://me:hunter2@{gateway}")
    refused = cluster.crawlctl("proxies", "add", file, "--replace")

    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: line 2: the scheme socks4 cannot be used")
    assert [each["address"] for each in api.all("/api/proxies")] == [f"***@{gateway}"] * 2
    replacement = {"text": gateway, "replace": True}
    assert api.call("POST", "/api/proxies", replacement) == {
        "read": 1,
        "added": 1,
        "changed": 0,
        "unchanged": 0,
        "removed": 2,
    }
