"""Alerts, metrics and the doctor, on two schedulers with Redis."""

import json
import time
from datetime import datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from crawlplatform.client import Client
from tests.support.cluster import Cluster
from tests.support.ports import spare_port
from tests.support.receiver import Receiver
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.close()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis, receiver):
    env = {"CRAWL_REDIS_URL": redis.url, "CRAWL_ALERT_URLS": receiver.hook, "CRAWL_LOW_DISK": "1MB"}
    with Cluster(tmp_path_factory.mktemp("cluster"), schedulers=2, **env) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("testbed")
        yield cluster


def metrics(cluster, replica=0):
    text = Client([cluster.urls[replica]], cluster.token).send("GET", "/metrics").data.decode()
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def findings(cluster, level):
    done = cluster.crawlctl("doctor", "--json")
    results = json.loads(done.stdout)["results"]
    assert done.returncode == any(each["level"] == "error" for each in results)
    return [f"{each['finding']} {each['mend']}" for each in results if each["level"] == level]


def run(api, schedule):
    return api.wait(api.call("POST", f"/api/schedules/{schedule}/run")["id"])


def test_a_healthy_cluster_sends_no_alert_and_its_channel_can_be_tested(cluster, receiver):
    errors = findings(cluster, "error")
    accepted = cluster.crawlctl("alerts", "test")
    receiver.status = 403
    refused = cluster.crawlctl("alerts", "test")
    receiver.status = 200

    assert (errors, accepted.returncode, [each["kind"] for each in receiver.alerts()]) == (
        [],
        0,
        ["test"],
    )
    assert (refused.returncode, "HTTP 403" in refused.stdout) == (1, True)
    assert "s3cret" not in accepted.stdout + refused.stdout


def test_every_replica_has_the_clusters_metrics(cluster, api, site):
    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.chain(3)}}
    api.call("PUT", "/api/schedules/pages", spec | {"cron": "0 0 1 1 *", "fresh_within": "1d"})
    assert metrics(cluster)["crawl_schedule_stale_timestamp_seconds", "pages"] > time.time()
    job = run(api, "pages")
    waiting = api.submit("counting", labels=["nowhere"], workers=3)

    first, second = metrics(cluster, 0), metrics(cluster, 1)
    api.call("POST", f"/api/jobs/{waiting}/cancel")

    ended = datetime.fromisoformat(job["finished_at"]).timestamp()
    expected = {
        ("crawl_replicas",): 2,
        ("crawl_leader",): 1,
        ("crawl_jobs", "queued"): 1,
        ("crawl_slots_wanted",): 3,
        ("crawl_node_alive", "node-1"): 1,
        ("crawl_node_slots", "node-1"): 4,
        ("crawl_attempts_ended_total", "finished", "succeeded"): 1,
        ("crawl_queue_wait_seconds_count",): 1,
        ("crawl_enqueue_seconds_bucket", "+Inf"): 2,
        ("crawl_items_total",): 3,
        ("crawl_schedule_items", "pages"): 3,
        ("crawl_schedule_success_ratio", "pages"): 1,
        ("crawl_schedule_last_success_timestamp_seconds", "pages"): pytest.approx(ended, abs=0.01),
        ("crawl_schedule_stale_timestamp_seconds", "pages"): pytest.approx(ended + 86400, abs=0.01),
        ("crawl_schedule_cpu_seconds", "pages"): job["attempts"][0]["cpu_seconds"],
        ("crawl_domain_requests_total", "127.0.0.1", "success"): len(site.hits),
    }
    for found in (first, second):
        assert {name: found.get(name) for name in expected} == expected
    assert first.keys() == second.keys()
    assert 0 < first["crawl_machine_disk_free_bytes", "node-1", "node"] < 2**50


def test_killing_a_node_sends_one_alert_and_one_recovery(cluster, receiver):
    node = cluster.add_node("node-2")

    node.kill()
    alert = receiver.wait("open", subject="node-2")
    listed, errors = cluster.crawlctl("alerts").stdout, findings(cluster, "error")
    cluster.leader().stop()  # the next leader must not repeat the alert
    node.start()
    recovery = receiver.wait("recovered", subject="node-2")

    assert receiver.states(kind="node_lost") == ["open", "recovered"]
    assert (alert["title"], alert["link"]) == ("Node node-2 is lost", f"{cluster.urls[0]}/nodes")
    assert (recovery["id"], recovery["title"]) == (alert["id"], "Node node-2 is back")
    assert "Node node-2 is lost" in listed
    assert ["nodes rm node-2" in each for each in errors] == [True]


def test_an_alert_survives_a_channel_outage_and_scraped_text_mentions_nobody(api, receiver):
    spec = {"project": "testbed", "spider": "counting", "retries": 0, "alert_after": 1}
    spec["args"] = {"count": "@everyone"}
    api.call("PUT", "/api/schedules/hostile", spec | {"cron": "0 0 1 1 *"})
    receiver.status = 500

    job = run(api, "hostile")
    until(lambda: api.all("/api/alerts", is_open=True)[0]["undelivered"])
    receiver.status = 200
    alert = receiver.wait("open", subject="hostile")

    assert "@everyone" in job["message"]
    assert ("everyone" in alert["cause"], "@" in json.dumps(receiver.received)) == (True, False)
    assert alert["link"].endswith(f"/jobs/{job['id']}")


def test_a_blocked_domain_and_dead_proxies_are_reported(cluster, api, receiver, site):
    site.pages["/0"] = Reply(status=429, headers={"Retry-After": "1"})
    api.finish("follow", args={"url": f"{site.url}/0"}, settings={"RETRY_TIMES": 4})
    api.use_proxies(f"127.0.0.1:{spare_port()}")

    blocked = receiver.wait("open", kind="domain_blocked")
    receiver.wait("open", kind="no_proxy")
    with Tinyproxy(1) as proxy:
        api.use_proxies(proxy.line)
        api.finish("follow", args={"url": site.chain(4)})
        for kind in ("domain_blocked", "no_proxy"):
            receiver.wait("recovered", kind=kind)
        api.use_proxies()

    assert (blocked["subject"], "429" in blocked["cause"]) == ("127.0.0.1", True)


def test_redis_going_down_is_reported_and_metrics_still_work(cluster, api, redis, receiver):
    replica = next(n for n, each in enumerate(cluster.schedulers) if each.process.poll() is None)

    redis.kill()
    receiver.wait("open", kind="redis_down")
    during = metrics(cluster, replica)
    redis.start()
    receiver.wait("recovered", kind="redis_down")

    assert (during["crawl_redis_up",], during["crawl_alerts_open", "redis_down"]) == (0, 1)
    assert receiver.states(kind="redis_down") == ["open", "recovered"]
    assert not any("s3cret" in each.log.read_text() for each in cluster.schedulers)
