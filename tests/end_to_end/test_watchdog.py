"""What the watchdog and the doctor report about a broken installation."""

import json
import signal

import pytest

from tests.support.cluster import Cluster, clean_environment, run
from tests.support.servers import PostgreSQL
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


def test_the_watchdog_alerts_once_for_each_outage_even_without_a_scheduler_or_database(
    tmp_path, receiver, redis
):
    def watch(patience="0"):
        """Return what is wrong, and what the channel has been told since last time."""
        env = {"CRAWL_ALERT_URLS": receiver.hook, "CRAWL_TOKEN": cluster.node_token}
        done = cluster.crawlctl(
            "watchdog", "--dir", tmp_path, "--patience", patience, "--json", **env
        )
        wrong = [each["check"] for each in json.loads(done.stdout)["results"] if each["trouble"]]
        assert done.returncode == bool(wrong)
        told = [each["title"] for each in receiver.alerts()]
        receiver.received.clear()
        return wrong, told

    with (
        PostgreSQL() as database,
        Cluster(
            tmp_path, CRAWL_DATABASE_URL=database.new_database(), CRAWL_REDIS_URL=redis.url
        ) as cluster,
    ):
        node = cluster.add_node("node-1")
        until(cluster.api.is_healthy)
        assert watch() == ([], [])

        node.signal(signal.SIGSTOP)
        until(lambda: not cluster.api.node("node-1")["alive"])
        assert watch() == (["node node-1"], ["Node node-1 is down"])
        database.kill()  # so it is no longer known whether the node is heard
        assert watch() == (["database"], ["The database is down"])
        assert watch() == (["database"], [])
        database.start()
        node.signal(signal.SIGCONT)
        until(cluster.api.is_healthy)
        assert watch("15s") == ([], ["The database answers again", "Node node-1 is up again"])

        for part in (cluster.schedulers[0], node, redis, database):
            part.kill()
        receiver.status = 500
        assert watch() == (["schedulers", "redis", "node node-1"], [])
        receiver.status = 200
        assert watch()[1] == ["No scheduler answers", "Redis is down", "Node node-1 is down"]

        for part in (database, redis, cluster.schedulers[0], node):
            part.start()
        until(cluster.api.is_healthy)
        wrong, told = watch("15s")
        assert (wrong, len(told), all(each.endswith("again") for each in told)) == ([], 3, True)


def test_the_doctor_finds_replicas_that_disagree_a_hidden_node_and_a_full_disk(tmp_path, receiver):
    env = {"CRAWL_LOW_DISK": "1000TB", "CRAWL_ALERT_URLS": receiver.hook}
    with Cluster(tmp_path, schedulers=2, **env) as cluster:
        odd = cluster.schedulers[1]
        odd.stop()
        odd.env = odd.env | {"CRAWL_SECRET_KEY": "another key, " * 3}
        odd.start()
        cluster.wait_for_scheduler(cluster.urls[1])
        cluster.add_node("hidden", "--public-url", receiver.url.replace(".0.1", ".0.2"))
        receiver.wait("open", kind="low_disk", subject="Node hidden")

        done = cluster.crawlctl("doctor")

    assert done.returncode == 1
    for finding in ("differ in CRAWL_SECRET_KEY", "cannot reach hidden", "is short of disk"):
        assert finding in done.stdout
    assert "Install redis-server" in done.stdout


def test_without_a_cluster_the_doctor_and_the_watchdog_say_what_to_set(tmp_path):
    doctor = run("crawlctl", "doctor", cwd=tmp_path, env=clean_environment(CRAWL_LOST_AFTER="soon"))
    watchdog = run("crawlctl", "watchdog", cwd=tmp_path)

    assert (doctor.returncode, watchdog.returncode) == (1, 1)
    assert "'soon' is not a duration" in doctor.stdout
    assert "crawlctl up" in doctor.stdout
    assert "CRAWL_ALERT_URLS" in watchdog.stderr


def test_the_watchdog_checks_a_lone_node_and_does_not_create_a_mistyped_folder(tmp_path, receiver):
    (tmp_path / "node.json").write_text(json.dumps({"id": "n", "name": "lone", "pid": 2**22 + 1}))
    env = clean_environment(CRAWL_ALERT_URLS=receiver.hook)

    run("crawlctl", "watchdog", "--dir", tmp_path, "--patience", "0", env=env)
    typo = run("crawlctl", "watchdog", "--dir", tmp_path / "typo", env=env)

    assert [each["title"] for each in receiver.alerts()] == ["Node lone is down"]
    assert ("CRAWL_URL" in typo.stderr, (tmp_path / "typo").exists()) == (True, False)
