"""Outages of schedulers, databases and Redis."""

import json
import signal
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import psutil
import pytest
import urllib3

from crawlplatform.client import persist
from tests.support.cluster import Cluster
from tests.support.servers import MariaDB, PostgreSQL, Redis
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

# No node has this label, so the schedule's ticks start no process.
IDLE = {"project": "testbed", "spider": "counting", "labels": ["nowhere"], "every": "1s"}


def add_node_and_project(cluster):
    cluster.add_node("a")
    cluster.api.deploy("testbed")
    return cluster.api


def windows(api, name):
    return persist(lambda: api.all(f"/api/coverage/{name}", limit=1000))[::-1]


def planned(window):
    return datetime.fromisoformat(window["planned_at"])


def wait_for_a_new_tick(api, name):
    now = datetime.now(UTC)
    until(lambda: any(planned(each) > now for each in windows(api, name)), "a new tick")


def wait_seconds(seconds):
    """Wait for a fixed time. Only for an outage whose length matters to the test."""
    end = datetime.now(UTC) + timedelta(seconds=seconds)
    until(lambda: datetime.now(UTC) > end)


def health(cluster):
    reply = urllib3.request("GET", f"{cluster.urls[0]}/health", retries=False, timeout=30)
    return reply.status, reply.json()["message"]


@pytest.mark.parametrize("backend", ["postgresql", "mariadb"])
def test_no_tick_is_doubled_or_lost_as_leaders_freeze_and_die(request, tmp_path, backend):
    url = request.getfixturevalue(backend).new_database()
    with Cluster(tmp_path, schedulers=2, CRAWL_DATABASE_URL=url) as cluster:
        api = add_node_and_project(cluster)
        first = api.call("PUT", "/api/schedules/s", IDLE)["next_at"]
        wait_for_a_new_tick(api, "s")

        frozen = cluster.leader()
        frozen.signal(signal.SIGSTOP)
        until(lambda: cluster.leader() is not frozen, "another leader")
        frozen.signal(signal.SIGCONT)
        until(lambda: "No longer leading" in frozen.log.read_text())
        wait_for_a_new_tick(api, "s")
        cluster.leader().kill()
        wait_for_a_new_tick(api, "s")

        found = windows(api, "s")
        assert found[0]["planned_at"] == first
        assert {planned(b) - planned(a) for a, b in pairwise(found)} == {timedelta(seconds=1)}
        assert len(api.all("/api/jobs", schedule="s")) == 1


def test_attempts_survive_a_scheduler_outage_and_missed_windows_are_caught_up(tmp_path, site):
    with Cluster(tmp_path, CRAWL_LOST_AFTER="6s") as cluster:
        api = add_node_and_project(cluster)
        url = site.chain(6, gate_at=2)
        job_id = api.submit("follow", args={"url": url})
        api.running(job_id, items=2)
        stamped = {"project": "testbed", "spider": "stamped", "args": {"url": f"{site.url}/5"}}
        api.call("PUT", "/api/schedules/all", stamped | {"every": "4s", "catch_up": "all"})
        api.call("PUT", "/api/schedules/none", IDLE | {"catch_up": "none"})

        cluster.schedulers[0].kill()
        down = datetime.now(UTC)
        site.opened.set()
        wait_seconds(10)
        cluster.schedulers[0].start()

        job = api.wait(job_id)
        assert (job["state"], job["items"], len(job["attempts"])) == ("succeeded", 6, 1)

        def caught_up():
            during = [each for each in windows(api, "all") if planned(each) > down][:2]
            return [each["outcome"] for each in during] == ["complete"] * 2 and during

        for window in until(caught_up):
            [item] = api.items(window["job"])
            assert datetime.fromisoformat(item["planned_at"]) == planned(window)
        shown = cluster.crawlctl("coverage", "none").stdout
        assert 'No scheduler was leading at the time, and catch_up is "none".' in shown
        overview = json.loads(cluster.crawlctl("coverage", "--json").stdout)["results"]
        assert overview[1]["windows"]["missed"] >= 7


@pytest.mark.parametrize("kind", [PostgreSQL, MariaDB])
def test_a_database_outage_does_not_make_an_attempt_lost(tmp_path, site, kind):
    with kind() as server:
        env = {"CRAWL_DATABASE_URL": server.new_database(), "CRAWL_LOST_AFTER": "6s"}
        with Cluster(tmp_path, **env) as cluster:
            api = add_node_and_project(cluster)
            job_id = api.submit("follow", args={"url": site.chain(6, gate_at=2)})
            api.running(job_id, items=2)

            server.kill()
            site.opened.set()
            assert health(cluster) == (503, "the database does not answer")
            if kind is MariaDB:  # and a scheduler that starts meanwhile waits for it
                cluster.schedulers[0].kill()
                cluster.schedulers[0].start()
            wait_seconds(8)
            server.start()

            job = api.wait(job_id)
            assert (job["state"], job["items"], len(job["attempts"])) == ("succeeded", 6, 1)
            assert "Traceback" not in cluster.schedulers[0].log.read_text()


def test_health_answers_though_the_database_is_frozen(tmp_path):
    with PostgreSQL() as server, Cluster(tmp_path, CRAWL_DATABASE_URL=server.new_database()) as up:
        frozen = psutil.Process(server.process.pid).children()
        for process in (server.process, *frozen):
            process.send_signal(signal.SIGSTOP)
        try:
            assert health(up) == (503, "the database does not answer")
        finally:
            for process in (server.process, *frozen):
                process.send_signal(signal.SIGCONT)


def test_health_names_what_is_missing(tmp_path):
    with Redis() as redis, Cluster(tmp_path, CRAWL_REDIS_URL=redis.url) as cluster:
        until(lambda: health(cluster) == (503, "no node is alive"))
        cluster.add_node("a")
        until(lambda: health(cluster) == (200, "all is well"))

        redis.kill()
        until(lambda: health(cluster) == (503, "Redis does not answer"))


def test_the_leader_applies_the_retention_that_is_configured(tmp_path):
    with Cluster(tmp_path, CRAWL_KEEP_JOBS="1s", CRAWL_KEEP_RELEASES="1") as cluster:
        api = add_node_and_project(cluster)
        job_id = api.finish("counting")["id"]
        api.deploy("testbed", version="2")

        until(lambda: len(api.all("/api/projects/testbed/releases")) == 1)
        until(lambda: api.job(job_id)["attempts"] == [])

        assert (api.log(job_id), api.items(job_id)) == ("", [{"number": 0}])


def test_a_job_that_starts_while_redis_is_frozen_says_so_and_then_finishes(tmp_path):
    with Redis() as redis, Cluster(tmp_path, CRAWL_REDIS_URL=redis.url) as cluster:
        add_node_and_project(cluster)
        redis.process.send_signal(signal.SIGSTOP)
        job_id = cluster.api.submit("counting", resume=True)

        cluster.api.wait(job_id, lambda job: "because Redis does not answer" in job["message"])
        redis.process.send_signal(signal.SIGCONT)

        assert cluster.api.wait(job_id)["state"] == "succeeded"
        assert "attempt 1 waits: Redis does not answer" in cluster.api.log(job_id)
