"""A full disk is named as the cause, and the cluster recovers when there is room again."""

import json
import os
import shutil
import signal

import pytest
import urllib3

from crawlplatform.errors import UnavailableError
from tests.support.cluster import Cluster
from tests.support.installation import read_cluster_file, up
from tests.support.servers import PostgreSQL
from tests.support.small_disk import SmallDisk
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture
def disk(tmp_path):
    with SmallDisk(tmp_path / "disk") as disk:
        yield disk


def wait_for_health(cluster, message):
    def health():
        return urllib3.request("GET", f"{cluster.urls[0]}/health", retries=False, timeout=30)

    until(lambda: health().json()["message"] == message, message)


def doctors_errors(cluster):
    results = json.loads(cluster.crawlctl("doctor", "--json").stdout)["results"]
    return [f"{each['finding']} {each['mend']}" for each in results if each["level"] == "error"]


def open_alerts(cluster, subject):
    found = cluster.api.all("/api/alerts", is_open=True)
    return {each["kind"]: each["cause"] for each in found if each["subject"] == subject}


def start_gated_job(cluster, site, **spec):
    cluster.api.deploy("testbed")
    job_id = cluster.api.submit("follow", args={"url": site.chain(3, gate_at=1)}, **spec)
    until(lambda: "/1" in site.paths())
    return job_id


def test_a_full_archive(tmp_path, disk, site, receiver):
    env = {"CRAWL_ARCHIVE_URL": disk.folder, "CRAWL_ALERT_URLS": receiver.hook}
    with Cluster(tmp_path, CRAWL_LOW_DISK="1MB", **env) as cluster:
        cluster.add_node("a")
        job_id = start_gated_job(cluster, site, archive=True)

        disk.fill_while_in_use()
        site.opened.set()

        wait_for_health(cluster, "the archive's disk is full")
        [error] = doctors_errors(cluster)
        assert error.startswith("The archive has a full disk. 0B of 256MB is free.")
        assert "0B of 256MB" in receiver.wait("open", kind="disk_full")["cause"]
        cluster.api.wait(job_id, lambda job: "has a full disk" in job["message"])

        disk.free()

        assert cluster.api.wait(job_id)["complete"]
        assert len(cluster.api.pages(job_id)) >= 3
        wait_for_health(cluster, "all is well")


def test_a_full_node(tmp_path, disk, site):
    with Cluster(tmp_path) as cluster:
        api = cluster.api
        cluster.add_node("a", "--dir", disk.folder)
        api.call("PUT", "/api/projects/testbed/secrets/KEY", {"value": "hunter2"})
        plain = start_gated_job(cluster, site, settings={"LOG_LEVEL": "DEBUG"})
        masked = api.submit("follow", args={"url": f"{site.url}/0"}, secrets=["KEY"])
        until(lambda: site.paths().count("/1") == 2 and open_alerts(cluster, "Node a"))

        disk.fill_while_in_use()
        site.opened.set()

        for job_id in (plain, masked):
            assert api.wait(job_id)["complete"]
            assert "A disk of a was full while the attempt ran" in api.log(job_id)
        wait_for_health(cluster, "every node's disk is full")
        assert "Free some space on that machine" in doctors_errors(cluster)[-1]
        until(lambda: len(open_alerts(cluster, "Node a")) == 2)
        disk.free()
        disk.fill(leave=2**20)
        until(lambda: all("1MB of 256MB" in c for c in open_alerts(cluster, "Node a").values()))

        disk.free()

        job = api.finish("counting")
        assert (job["complete"], "was full" in api.log(job["id"])) == (True, False)
        until(lambda: list(open_alerts(cluster, "Node a")) == ["low_disk"])


def test_a_full_sqlite_disk(tmp_path, disk, site, receiver):
    env = {"CRAWL_DATABASE_URL": f"sqlite:///{disk.folder}/db", "CRAWL_ALERT_URLS": receiver.hook}
    with Cluster(tmp_path, CRAWL_LOW_DISK="1MB", **env) as cluster:
        cluster.add_node("a")
        job_id = start_gated_job(cluster, site)
        receiver.status = 500

        disk.fill()

        until(lambda: receiver.hits, "a first try to send the alert")
        receiver.status = 200
        opening = receiver.wait("open", kind="disk_full", subject="The database")
        until(lambda: not cluster.api.node("a")["alive"] or disk.fill(), "heartbeats to fail")
        wait_for_health(cluster, "the database's disk is full")
        [error] = doctors_errors(cluster)
        assert error.startswith("The database has a full disk. 0B of 256MB is free.")
        done = cluster.crawlctl("watchdog", "--dir", tmp_path, "--patience", 0, "--json")
        results = json.loads(done.stdout)["results"]
        assert [each["check"] for each in results if each["trouble"]] == ["database_disk"]

        site.opened.set()
        disk.free()

        job = cluster.api.wait(job_id)
        assert (job["complete"], len(job["attempts"])) == (True, 1)
        wait_for_health(cluster, "all is well")
        assert receiver.wait("recovered", kind="disk_full")["id"] == opening["id"]
        assert receiver.states(kind="node_lost") == []
        assert "disk_full" in [each["kind"] for each in cluster.api.all("/api/alerts")]


def test_a_full_postgresql_disk(tmp_path, receiver):
    """The tables are on the small disk. With its WAL there too, the server would shut down."""
    with PostgreSQL(fsync=False) as server, SmallDisk(server.folder / "tables", 64) as disk:
        if server.account:
            shutil.chown(disk.folder, server.account["user"])
        server.execute(f"CREATE TABLESPACE small LOCATION '{disk.folder}'")
        url = server.new_database("TABLESPACE small")
        with Cluster(tmp_path, CRAWL_DATABASE_URL=url, CRAWL_ALERT_URLS=receiver.hook) as cluster:
            cluster.add_node("a")

            disk.fill()
            with pytest.raises(UnavailableError, match="No space left on device"):
                cluster.api.deploy("testbed")

            wait_for_health(cluster, "the database's disk is full")
            receiver.wait("open", kind="disk_full", subject="The database")
            [error] = doctors_errors(cluster)
            assert error.startswith("The database has a full disk. Schedules and jobs wait")

            disk.free()

            cluster.api.deploy("testbed")
            receiver.wait("recovered", kind="disk_full")
            wait_for_health(cluster, "all is well")


def test_up_starts_on_a_small_disk_and_restarts_a_child_on_a_full_one(tmp_path, env):
    def scheduler_pid():
        processes = read_cluster_file(tmp_path)["processes"]
        return next((each["pid"] for each in processes if each["role"] == "scheduler"), None)

    with SmallDisk(tmp_path / ".crawl", 64) as disk:
        cluster = up(tmp_path, env)
        until(lambda: read_cluster_file(tmp_path), "cluster.json")
        disk.fill_while_in_use()

        os.kill(killed := scheduler_pid(), signal.SIGKILL)
        until(lambda: "Cannot update cluster.json" in cluster.log.read_text())
        disk.free()

        until(lambda: scheduler_pid() not in (None, killed), "a new scheduler")
        until(lambda: not any(disk.folder.glob("tmp*")), "the failed drafts to be gone")
        assert cluster.stop() == 0
