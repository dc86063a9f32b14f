"""Jobs that share a frontier. Whichever process dies, each page's item is stored exactly once."""

import json
import os
import signal
import threading
from collections import Counter
from contextlib import contextmanager

import pytest
import redis as redis_py

from crawlplatform.errors import ConflictError
from scheduler.local.eggs import built_in_egg
from tests.support.cluster import Cluster
from tests.support.sites import Reply, page, redirect, sitemap
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_REDIS_URL=redis.url) as cluster:
        for name in "ab":
            cluster.add_node(name, slots=2)
        cluster.api.deploy("testbed")
        cluster.api.deploy("crawlplatform", built_in_egg())
        yield cluster


def workers_of(job):
    return [each for each in job["attempts"] if each["state"] == "running" and each["pid"]]


def reasons_of(job):
    return [each["reason"] for each in job["attempts"]]


def failures_of(api, job, site):
    found = api.all(f"/api/jobs/{job['id']}/failures")
    return {each["url"].removeprefix(site.url): each["cause"] for each in found}


def test_2000_pages_once_each_while_workers_die_and_redis_is_restarted_and_wiped(api, redis, site):
    truth = site.web(2000, seconds=0.2)
    args = {"url": f"{site.url}/0"}
    job_id = api.submit("site", project="crawlplatform", args=args, workers=3, retries=2)

    def kill_a_worker(at):
        job = api.wait(job_id, lambda job: job["items"] >= at and workers_of(job))
        os.kill(workers_of(job)[0]["pid"], signal.SIGKILL)

    kill_a_worker(at=50)
    redis.wipe()
    api.wait(job_id, lambda job: "restarted" in reasons_of(job))
    kill_a_worker(at=300)
    api.wait(job_id, lambda job: job["items"] >= 600)
    redis.kill()
    redis.start()
    kill_a_worker(at=900)

    job = api.wait(job_id)
    assert (job["state"], job["complete"]) == ("succeeded", True), job["message"]
    assert job["message"].startswith("2,000 items")
    assert api.titles(job_id) == truth
    assert reasons_of(job).count("crashed") >= 2
    until(lambda: not redis.keys(f"*:job:{job_id}:*"), "its keys to be freed")


def test_links_that_redis_has_forgotten_are_followed_again(api, redis, site):
    client, first = redis_py.Redis.from_url(redis.url), threading.Event()
    site.pages["/"] = lambda: first.wait() and page("home", *(f"/{n}" for n in range(100)))
    site.fill(100, lambda: site.opened.wait() and page("leaf"))
    job_id = api.submit("site", project="crawlplatform", args={"url": site.url})
    until(lambda: "/" in site.paths())
    earlier = {key: client.dump(key) for key in redis.keys(f"*:job:{job_id}:*")}
    first.set()
    until(lambda: "/0" in site.paths())

    with client.pipeline() as rollback:  # as if a restart had lost the latest writes
        rollback.delete(*redis.keys(f"*:job:{job_id}:*"))
        for key, value in earlier.items():
            rollback.restore(key, 0, value)
        rollback.execute()
    site.opened.set()

    job = api.wait(job_id)
    assert (job["items"], job["complete"], len(job["attempts"])) == (101, True, 1)


def test_site_keeps_to_its_budget_and_its_site_and_gives_a_redirects_page_once(api, site):
    site.web(100)
    away = site.url.replace("127.0.0.1", "localhost")
    first = iter(
        [redirect("/"), page("home", "/", "/moved", "/page", "/out", "/dead", "/sitemap.xml")]
    )
    site.pages |= {"/": lambda: next(first), "/moved": redirect("/page"), "/page": page("page")}
    site.pages |= {"/out": redirect(f"{away}/0"), "/sitemap.xml": sitemap(f"{site.url}/hidden")}

    small = api.finish("site", project="crawlplatform", args={"url": f"{site.url}/"})
    cut = api.finish(
        "site", project="crawlplatform", args={"url": f"{site.url}/0", "max_pages": 20}
    )

    paths = sorted(item["url"].removeprefix(site.url) for item in api.items(small["id"]))
    assert (paths, small["complete"]) == (["/", "/dead", "/hidden", "/page", "/sitemap.xml"], True)
    assert (cut["items"], cut["complete"]) == (20, False)
    assert "max_pages = 20" in cut["message"]


def test_workers_and_priority_can_be_changed_mid_crawl(cluster, api, site):
    truth = site.web(300)
    api.limit("127.0.0.1", rate="3/s")
    try:
        job_id = api.submit("follow", args={"url": f"{site.url}/0"}, resume=True)
        api.running(job_id, items=1)

        cluster.crawlctl("jobs", "set", job_id, "--workers", "3", "--priority", "7")
        api.wait(job_id, lambda job: len(workers_of(job)) == 3)
        api.call("PATCH", f"/api/jobs/{job_id}", {"workers": 1})
        api.wait(job_id, lambda job: reasons_of(job) == [None, "dismissed", "dismissed"])
    finally:
        api.call("DELETE", "/api/domains/127.0.0.1")

    job = api.wait(job_id)
    assert (job["complete"], job["spec"]["priority"], api.titles(job_id)) == (True, 7, truth)
    assert set(Counter(site.paths()).values()) == {1}  # nothing was fetched twice either
    with pytest.raises(ConflictError, match="already ended"):
        api.call("PATCH", f"/api/jobs/{job_id}", {"workers": 2})


def test_a_worker_that_is_stopped_leaves_no_lease_behind(api, redis, site):
    truth = site.web(60)
    api.limit("127.0.0.1", rate="3/s")
    try:
        job_id = api.submit("follow", args={"url": f"{site.url}/0"}, resume=True, retries=1)
        [worker] = workers_of(api.wait(job_id, lambda job: job["items"] >= 2))
        for name in "ab":  # so that no replacement takes leases of its own
            api.call("POST", f"/api/nodes/{name}/drain")

        os.kill(worker["pid"], signal.SIGTERM)
        api.wait(job_id, lambda job: reasons_of(job)[0])
        with redis_py.from_url(redis.url) as client:
            kinds = {key.split(b":")[-1] for key in client.keys(f"crawl:v1:job:{job_id}:*")}
    finally:
        api.call("DELETE", "/api/domains/127.0.0.1")
        for name in "ab":
            api.call("POST", f"/api/nodes/{name}/resume")

    assert (b"seen" in kinds, b"leases" in kinds) == (True, False)
    assert (api.wait(job_id)["complete"], api.titles(job_id)) == (True, truth)


def test_requests_that_fail_permanently_are_listed_and_affect_no_others(cluster, api, site):
    site.pages = {
        "/": page("home", "/poison", "/broken", "/unserializable", "/raise", "/a", "/b"),
        "/broken": Reply(status=500),
        "/unserializable": page("lambda"),
        **{f"/{name}": page(name) for name in ("poison", "raise", "a", "b")},
    }

    job = api.wait(
        api.submit("faulty_pages", args={"url": site.url}, resume=True, retries=1), seconds=200
    )

    assert (job["state"], job["complete"]) == ("succeeded", False)
    assert api.titles(job["id"]) == ["a", "b", "home", "lambda"]
    failures = failures_of(api, job, site)
    assert failures.keys() == {"/poison", "/broken", "/lambda", "/raise"}
    assert failures["/poison"] == "4 workers died while they had it"
    assert "its callback, <lambda>, is not a spider's method" in failures["/lambda"]
    assert "HTTP 500" in cluster.crawlctl("jobs", "failures", job["id"]).stdout


def test_every_worker_logs_in_and_deliberate_repeats_are_kept(api, site):
    site.pages["/login"] = Reply(headers={"Set-Cookie": "member=yes"})
    site.fill(600)

    job = api.finish("logs_in", args={"url": site.url, "count": 600}, workers=2)

    items = api.items(job["id"])
    assert items.count({"from": "start"}) == 1
    assert Counter(item.get("price") for item in items) == {"2.20": 1200, None: 1}
    assert site.paths().count("/login") == 2
    assert {headers["Cookie"] for path, headers, _ in site.hits if path[1:].isdigit()} == {
        "member=yes"
    }


def test_a_plain_job_logs_in_too(api, site):
    site.fill(1)

    assert api.finish("logs_in", args={"url": site.url, "count": 1})["items"] == 3
    assert site.paths()[:2] == ["/robots.txt", "/login"]


def test_a_scrapy_redis_spider_works_from_its_list_and_a_second_run_works_too(api, redis, site):
    site.chain(3)
    client = redis_py.Redis.from_url(redis.url)

    for _ in range(2):
        client.rpush("redis_list:start_urls", json.dumps({"url": f"{site.url}/0"}))
        job = api.finish("redis_list")

        assert (job["complete"], api.titles(job["id"])) == (True, ["0", "1", "2"])
        assert not client.exists("redis_list:start_urls")


def test_a_scrapy_redis_job_that_starts_over_still_has_its_start_urls(api, redis, site):
    site.chain(3, gate_at=1)
    client = redis_py.Redis.from_url(redis.url)
    client.rpush("redis_list:start_urls", json.dumps({"url": f"{site.url}/0"}))
    job_id = api.submit("redis_list")
    until(lambda: "/1" in site.paths() and not client.exists("redis_list:start_urls"))

    redis.wipe()
    site.opened.set()

    assert (api.wait(job_id)["complete"], api.titles(job_id)) == (True, ["0", "1", "2"])


def test_a_start_url_list_of_the_wrong_type_fails_the_job(api, redis):
    redis_py.Redis.from_url(redis.url).sadd("redis_list:start_urls", "{}")

    job = api.finish("redis_list")

    redis.wipe()
    assert "WRONGTYPE" in job["message"]


def test_crawl_and_sitemap_spiders_work_and_a_redirect_back_erases_nothing(api, site):
    site.chain(3)
    site.pages |= {"/2": page(2, "/back"), "/back": redirect("/1")}
    site.pages["/map.xml"] = sitemap(f"{site.url}/0", f"{site.url}/2")

    by_rules = api.submit("crawl_rules", args={"url": f"{site.url}/0"}, resume=True)
    by_sitemap = api.submit("sitemap_pages", args={"url": f"{site.url}/map.xml"}, resume=True)

    assert (api.wait(by_rules)["complete"], api.titles(by_rules)) == (True, ["1", "2"])
    assert (api.wait(by_sitemap)["complete"], api.titles(by_sitemap)) == (True, ["0", "2"])


@contextmanager
def paused(api, domain):
    api.call("POST", f"/api/domains/{domain}/pause")
    try:
        yield
    finally:
        api.call("POST", f"/api/domains/{domain}/resume")


def test_a_stopped_worker_releases_the_pages_whose_files_it_has_not_downloaded(api, site):
    site.fill(3)
    site.pages |= {f"/{number}.png": Reply("picture") for number in range(3)}
    with paused(api, "localhost"):
        args = {"sites": site.url, "count": 3}
        job_id = api.submit("saves_files", args=args, resume=True, retries=1)
        until(lambda: {"/0", "/1", "/2"} <= set(site.paths()))
        os.kill(api.running(job_id)["pid"], signal.SIGTERM)
        api.wait(job_id, lambda job: job["attempts"][0]["reason"])

    assert api.wait(job_id)["complete"]
    assert [len(item["files"]) for item in api.items(job_id)] == [1, 1, 1]


def test_a_paused_domain_holds_up_no_other_through_redirects_or_a_crash(api, site):
    away = site.url.replace("127.0.0.1", "localhost")
    site.chain(30, gate_at=20)
    site.pages |= {f"/out/{n}": redirect(f"{away}/away/{n}") for n in range(40)}
    site.pages |= {f"/away/{n}": page("away") for n in range(41)}
    site.pages["/"] = page("home", *(f"/out/{n}" for n in range(40)), f"{away}/away/40", "/0")
    with paused(api, "localhost"):
        job_id = api.submit("follow", args={"url": site.url}, resume=True, retries=1)
        os.kill(api.running(job_id, items=21)["pid"], signal.SIGKILL)
        site.opened.set()
        api.running(job_id, items=31)

    assert (api.wait(job_id)["items"], api.job(job_id)["complete"]) == (72, True)


def test_a_worker_over_its_memory_limit_is_replaced_without_using_a_retry(api, site):
    start = site.chain(12)
    site.pages["/2"] = page("large", "/3")

    job = api.finish(
        "faulty_pages",
        args={"url": start},
        resume=True,
        memory="200MB",
        settings={"DOWNLOAD_DELAY": 0.7},
    )

    assert reasons_of(job) == ["recycled", "finished"]
    assert (job["items"], job["complete"]) == (12, True)


def test_the_verdict_is_for_the_whole_job_and_its_retry_starts_over(api, site):
    site.pages = {"/": page("first", "/a", "/b"), "/a": page("raise"), "/b": page("raise")}
    job_id = api.submit("follow", args={"url": site.url}, resume=True, retries=1)

    waiting = api.wait(job_id, lambda job: job["reason"] == "waiting_to_retry")
    site.pages = {"/": page("second")}

    assert "2 of 3 callbacks raised, most often KeyError: 'price'" in waiting["message"]
    assert (api.wait(job_id)["complete"], api.titles(job_id)) == (True, ["second"])


def test_an_error_in_start_fails_the_job_rather_than_leave_it_half_seeded(api):
    job = api.finish("bad_start", resume=True)

    assert job["reason"] == "start_error"
    assert "seeds.txt" in job["message"]


def test_cancel_stops_every_worker_and_frees_the_keys(api, redis, site):
    site.web(1000, seconds=0.5)
    job_id = api.submit("follow", args={"url": f"{site.url}/0"}, workers=2, retries=5)
    api.wait(job_id, lambda job: job["items"] and len(workers_of(job)) == 2)

    api.call("POST", f"/api/jobs/{job_id}/cancel")

    job = api.wait(job_id)
    assert (job["state"], reasons_of(job)) == ("cancelled", ["cancelled"] * 2)
    until(lambda: not redis.keys(f"*:job:{job_id}:*"), "its keys to be freed")


def test_a_job_whose_queue_is_evicted_says_so_and_gets_every_page(api, redis, site):
    site.pages["/"] = page("home", *(f"/{n}" for n in range(200)))
    site.fill(200, lambda: site.opened.wait() and page("leaf"))
    job_id = api.submit("site", project="crawlplatform", args={"url": site.url})
    until(lambda: "/0" in site.paths())

    with redis_py.from_url(redis.url) as client:
        assert client.delete(f"crawl:v1:job:{job_id}:1:queue:127.0.0.1 -1")
    site.opened.set()

    job = api.wait(job_id)
    assert (job["items"], job["complete"]) == (201, True)
    assert reasons_of(job) == ["restarted", "finished"]
    assert "Redis lost keys of the job's frontier" in job["warnings"][0]
    until(lambda: not redis.keys(f"*:job:{job_id}:*"), "its keys to be freed")


def test_a_full_redis_that_evicts_keys_is_named_as_the_cause(api, redis, site):
    start = site.chain(3, gate_at=1)
    job_id = api.submit("site", project="crawlplatform", args={"url": start})
    until(lambda: "/1" in site.paths())

    with redis_py.from_url(redis.url) as client:
        client.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", 1)
        try:
            until(lambda: not redis.keys(f"*:job:{job_id}:1:*"), "its keys to be evicted")
            client.config_set("maxmemory", 0)
            site.opened.set()
            job = api.wait(job_id)
        finally:
            client.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)

    assert (job["complete"], api.titles(job_id)) == (True, ["0", "1", "2"])
    assert "evicts keys (maxmemory-policy allkeys-lru)" in job["warnings"][0]
