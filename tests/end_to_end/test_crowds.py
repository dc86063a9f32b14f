"""Crowds of callers are held to their limits, and the cluster's own work goes on beside them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
import urllib3

from scheduler.api import limits
from tests.support import crowds
from tests.support.cluster import Api, Cluster
from tests.support.waiting import MAX_WAIT_SECONDS, until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_ALLOW_NETWORKS="127.0.0.1") as cluster:
        cluster.with_node_and_projects("node-1")
        assert cluster.api.finish("bulky", id="bulky")["state"] == "succeeded"
        yield cluster


def test_jobs_run_and_other_users_are_served_beside_every_crowd_at_once(cluster, api, site):
    url, token, chatty = cluster.urls[0], api.new_token("submit"), api.submit("chatty")
    api.running(chatty, items=1)
    scheduler = psutil.Process(cluster.schedulers[0].process.pid)
    files_before = scheduler.num_fds()
    crowds_by_limits = {
        limits.URL_CRAWLS: crowds.url_callers(url, token, f"{site.url}/0"),
        limits.DOWNLOADS: crowds.stalled_readers(url, token, "/api/jobs/bulky/items"),
        limits.LOG_FOLLOWERS: crowds.log_followers(url, token, chatty, 300),
        limits.UPLOADS: crowds.stalled_senders(url, token, length=1_000_000),
    }

    with ExitStack() as stack:
        for kind, crowd in crowds_by_limits.items():
            stack.enter_context(crowd)
            words = f"the limit of {kind.open} open {kind.name} for one token"
            until(lambda crowd=crowd, words=words: words in str([*crowd.refusals]), words)
        job = api.finish("counting", args={"count": "3"})

        assert (job["state"], len(api.items(job["id"]))) == ("succeeded", 3)
        until(api.is_healthy)

    until(lambda: scheduler.num_fds() < files_before + 100, "the crowds' connections to be closed")
    assert len(Api(cluster.urls, token).items("bulky")) == 1200
    assert [each["state"] for each in api.job(chatty)["attempts"]] == ["running"]
    assert "Traceback" not in cluster.schedulers[0].log.read_text()
    for job in api.all("/api/jobs", state="running"):
        api.call("POST", f"/api/jobs/{job['id']}/cancel")


def test_a_hundred_calls_at_once_of_any_ordinary_kind_are_all_served(cluster, api):
    job_id = api.finish("counting")["id"]
    http = urllib3.PoolManager(
        maxsize=100,
        retries=False,
        timeout=MAX_WAIT_SECONDS,
        headers={"Authorization": f"Bearer {cluster.token}"},
    )

    with http, ThreadPoolExecutor(100) as threads:
        for end in ("", "/items", "/export?format=csv", "/log?follow=true", "/files.zip"):
            urls = [f"{cluster.urls[0]}/api/jobs/{job_id}{end}"] * 100
            replies = threads.map(lambda url: http.request("GET", url), urls)
            assert {reply.status for reply in replies} == {200}, end


def test_a_follower_gets_the_whole_log_as_it_is_written(api):
    job_id = api.submit("chatty")
    pieces, text = api.stream(f"/api/jobs/{job_id}/log", follow=True), b""

    while b"line 5" not in text:
        text += next(pieces)
    api.call("POST", f"/api/jobs/{job_id}/cancel")
    text += b"".join(pieces)

    assert text.decode() == api.log(job_id)
    assert api.job(job_id)["state"] == "cancelled"
