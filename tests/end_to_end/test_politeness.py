"""Rate limits and robots.txt across jobs and nodes. The tests check what reaches the site."""

import json
import threading
import time
from contextlib import closing

import pytest

from crawlplatform.rules.domain_rules import Rule
from tests.support.cluster import Cluster
from tests.support.sites import Reply, Site, page, redirect
from tests.support.timed_site import TimedSite
from tests.support.waiting import until

pytestmark = pytest.mark.servers

DOMAIN = "127.0.0.1"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    env = {"CRAWL_REDIS_URL": redis.url, "CRAWL_BOT_NAME": "OurBot"}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        for name in "ab":
            cluster.add_node(name, slots=2)
        cluster.api.deploy("testbed")
        yield cluster


@pytest.fixture(autouse=True)
def _reset_cluster(api, redis):
    redis.wipe()
    api.limit(DOMAIN, paused=False)


def start_together(api, site, *, jobs, pages, **spec):
    """Start jobs while the domain is paused and resume it once all are open, so they overlap."""
    api.call("POST", f"/api/domains/{DOMAIN}/pause")
    args = {"sites": site.url, "count": pages}
    job_ids = [api.submit("many", args=args, **spec) for _ in range(jobs)]
    until(lambda: any("an operator has paused it" in api.job(each)["message"] for each in job_ids))
    for job_id in job_ids:
        until(lambda job_id=job_id: "Spider opened" in api.log(job_id))
    assert site.hits == []
    api.call("POST", f"/api/domains/{DOMAIN}/resume")
    return job_ids


@pytest.fixture
def timed_site():
    with closing(TimedSite()) as site:
        yield site


def test_four_jobs_on_two_nodes_share_one_rate_and_one_robots_txt(cluster, api, timed_site):
    site = timed_site
    site.fill(15)
    site.pages |= {"/0": redirect("/new"), "/new": page("new"), "/1": Reply(status=500)}
    api.limit(DOMAIN, rate="10/s", concurrency=4)

    jobs = [api.wait(job_id) for job_id in start_together(api, site, jobs=4, pages=15)]

    assert [job["items"] for job in jobs] == [14] * 4
    assert {job["attempts"][0]["node"] for job in jobs} == {"a", "b"}
    assert site.busiest_second() <= 10
    assert site.paths().count("/robots.txt") == 1
    traffic = api.get(f"/api/domains/{DOMAIN}")["traffic"]
    assert (traffic["requests"], traffic["errors"]) == (len(site.hits), 8)
    assert f"{DOMAIN} 10/s 4 {len(site.hits)}" in " ".join(
        cluster.crawlctl("domains").stdout.split()
    )


def test_one_request_object_that_is_yielded_repeatedly_keeps_to_the_rate(api, timed_site):
    site = timed_site
    site.fill(1)
    api.limit(DOMAIN, rate="2/s", concurrency=4)

    api.finish("repeats_request", args={"url": f"{site.url}/0"})

    assert (site.paths().count("/0"), site.busiest_second() <= 2) == (5, True)


def test_a_crawl_delay_holds_beside_a_quick_origin_of_the_same_domain(api, site):
    with closing(Site()) as slow:
        slow.pages["/robots.txt"] = Reply("User-agent: *\nCrawl-delay: 0.5")
        for each in (site, slow):
            each.fill(6)

        api.finish("many", args={"sites": f"{site.url},{slow.url}", "count": 6})

        assert (len(slow.hits), slow.busiest_second() <= 3) == (7, True)


def test_concurrency_is_capped_for_all_jobs_together(api, site):
    at_once, seen, lock = [], [], threading.Lock()

    def slow():
        with lock:
            at_once.append(1)
            seen.append(len(at_once))
        time.sleep(0.2)
        at_once.pop()
        return page("slow")

    site.fill(8, slow)
    api.limit(DOMAIN, concurrency=3)

    for job_id in start_together(api, site, jobs=2, pages=8):
        api.wait(job_id)

    assert (len(seen), max(seen)) == (16, 3)


@pytest.mark.long
def test_retry_after_pauses_every_job(api, site):
    def once_refusing():
        return Reply(status=429, headers={"Retry-After": 5}) if len(site.hits) == 8 else page("ok")

    site.fill(8, once_refusing)
    api.limit(DOMAIN, rate="20/s", concurrency=1)  # so that nothing else is in flight

    jobs = [api.wait(job_id) for job_id in start_together(api, site, jobs=2, pages=8)]

    assert site.times()[8] - site.times()[7] >= 5
    assert [(job["items"], job["complete"]) for job in jobs] == [(8, True)] * 2


@pytest.mark.long
def test_a_rule_changes_live_and_waiting_for_the_limit_is_not_a_stall(api, site):
    site.fill(20)
    api.limit(DOMAIN, rate="1/h")
    job_id = api.submit("many", args={"sites": site.url, "count": 20}, stall_after="7s")
    until(lambda: site.hits and time.monotonic() > site.times()[0] + 10)
    assert site.paths() == ["/robots.txt"]

    api.limit(DOMAIN, rate="100/s")

    assert api.wait(job_id)["items"] == 20


def test_a_paused_domain_holds_up_no_other_and_its_job_can_be_cancelled(api, site):
    site.fill(100)
    other = Site()
    other.fill(100)
    api.call("POST", f"/api/domains/{DOMAIN}/pause")
    sites = f"{site.url},{other.url.replace(DOMAIN, 'localhost')}"

    job_id = api.submit("many", args={"sites": sites, "count": 100})
    api.running(job_id, items=100)
    api.call("POST", f"/api/jobs/{job_id}/cancel")

    assert api.wait(job_id)["attempts"][0]["exit_code"] == 0
    assert site.hits == []
    other.close()


def test_nothing_is_sent_while_redis_is_down(api, redis, site):
    site.fill(3)
    redis.kill()
    try:
        job_id = api.submit("many", args={"sites": site.url, "count": 3})
        api.wait(job_id, lambda job: "Redis does not answer" in job["message"])
        assert site.hits == []
    finally:
        redis.start()

    assert api.wait(job_id)["complete"]


def test_no_forbidden_url_is_fetched_however_slow_robots_txt_is(api, site):
    def slowly():
        time.sleep(2)
        return Reply("\ufeffUser-agent: OurBot\nDisallow: /1\n\nUser-agent: *\nDisallow: /")

    site.fill(20)
    site.pages |= {"/robots.txt": redirect("/rules"), "/rules": slowly}
    other_agent = {"USER_AGENT": "Mozilla/5.0"}

    jobs = [api.wait(j) for j in start_together(api, site, jobs=2, pages=20, settings=other_agent)]

    assert [(job["items"], job["complete"]) for job in jobs] == [(9, True)] * 2
    assert not [path for path in site.paths() if path.startswith("/1")]


def test_a_missing_robots_txt_allows_everything_whatever_its_body_says(api, site):
    site.pages["/robots.txt"] = Reply("User-agent: *\nDisallow: /", 403)

    assert api.finish("follow", args={"url": site.chain(2)})["items"] == 2


@pytest.mark.long
def test_a_failing_robots_txt_holds_the_site_until_it_can_be_read(api, site):
    replies = iter([Reply(status=500), Reply("User-agent: *\nCrawl-delay: 0.5")])
    site.pages["/robots.txt"] = lambda: next(replies)

    job = api.finish("follow", args={"url": site.chain(3)}, settings={"CRAWL_ROBOTS_PATIENCE": 60})

    assert job["complete"]
    assert site.paths() == ["/robots.txt", "/robots.txt", "/0", "/1", "/2"]
    assert site.times()[-1] - site.times()[0] >= 5 + 3 * 0.49


def test_a_robots_txt_that_keeps_failing_fails_the_job_with_that_cause(api, site):
    site.pages["/robots.txt"] = Reply(status=500)

    job = api.finish("follow", args={"url": site.chain(1)}, settings={"CRAWL_ROBOTS_PATIENCE": 2})

    assert (job["state"], job["reason"]) == ("failed", "no_response")
    assert "robots.txt cannot be read (HTTP 500)" in job["message"]
    assert set(site.paths()) == {"/robots.txt"}


@pytest.mark.long
def test_a_deadlock_between_a_middleware_and_robots_txt_is_a_stall(api, site):
    job = api.finish("robots_deadlock", args={"url": site.chain(1)}, stall_after="3s")

    assert (job["reason"], site.hits) == ("stalled", [])


def test_an_opt_out_is_honoured_and_shown_and_requests_can_be_logged(api, site):
    site.pages = {"/robots.txt": Reply("User-agent: *\nDisallow: /"), "/?token=hunter2": page("x")}
    settings = {"ROBOTSTXT_OBEY": False, "CRAWL_REQUEST_LOG": True}

    job = api.finish("follow", args={"url": f"{site.url}/?token=hunter2"}, settings=settings)

    assert (job["items"], job["ignores_robots"]) == (1, True)
    [line] = [line for line in api.log(job["id"]).splitlines() if "crawlplatform.requests" in line]
    logged = json.loads(line.partition("INFO: ")[2])
    assert (logged["url"], logged["status"]) == (f"{site.url}/?token=***", 200)


@pytest.mark.long
def test_a_projects_own_delay_still_holds_on_the_old_reactor(api, site):
    site.fill(4)
    old = "twisted.internet.selectreactor.SelectReactor"

    job = api.finish(
        "many",
        args={"sites": site.url, "count": 4},
        settings={"DOWNLOAD_DELAY": 1, "TWISTED_REACTOR": old},
    )

    assert job["items"] == 4
    assert site.times()[-1] - site.times()[0] >= 3


@pytest.mark.long
def test_rules_come_from_crawl_toml_or_crawlctl_and_neither_ends_a_pause(cluster, api):
    (cluster.folder / "crawl.toml").write_text('[domains."Example.com"]\nrate = "30/min"')
    assert "+ domain example.com" in cluster.crawlctl("apply").stdout
    cluster.crawlctl("domains", "pause", "example.com")
    cluster.crawlctl("apply")

    done = cluster.crawlctl("domains", "set", "example.com", "--concurrency", "1")

    assert done.stdout == "example.com: 30/min, 1 at once, paused.\n"
    assert api.get("/api/domains/www.example.com")["name"] == "example.com"
    (cluster.folder / "crawl.toml").write_text('[domains."*"]\nrate = "1000/s"\nconcurrency = 50')
    cluster.crawlctl("apply", "--prune")
    assert api.get("/api/domains/example.com")["rule"] == Rule(paused=True).model_dump()
    cluster.crawlctl("domains", "rm", "example.com")
    assert api.get("/api/domains/example.com")["rule"] is None
