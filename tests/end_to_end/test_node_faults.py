"""Nodes that die, freeze, fill up or never answer."""

import os
import shutil
import signal
import socket

import psutil
import pytest

from tests.support.cluster import Cluster
from tests.support.servers import is_alive, program
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_LOST_AFTER="6s") as cluster:
        cluster.add_node("a")
        cluster.api.deploy("testbed")
        yield cluster


@pytest.fixture
def cluster(shared):
    """Each test finds the node "a" running, and alone."""
    yield shared
    for job in shared.api.all("/api/jobs", state="queued"):
        shared.api.call("POST", f"/api/jobs/{job['id']}/cancel")
    for name in shared.nodes.keys() - {"a"}:
        shared.api.call("POST", f"/api/nodes/{name}/drain")
        shared.nodes.pop(name).kill()
    if shared.nodes["a"].process.poll() is not None:
        before = shared.api.node("a")["seen_at"]
        shared.nodes["a"].start()
        until(lambda: shared.api.node("a")["seen_at"] != before, "a to join again")


@pytest.fixture
def api(cluster):
    return cluster.api


def test_a_restarted_node_leaves_no_orphan(cluster, api):
    job_id = api.submit("blocks_reactor")
    pid = api.running(job_id, items=1)["pid"]
    [item] = api.items(job_id)

    cluster.nodes["a"].kill()
    assert is_alive(pid)
    cluster.nodes["a"].start()

    job = api.wait(job_id)
    assert (job["reason"], job["message"][:11]) == ("lost", "a restarted")
    until(lambda: not is_alive(pid) and not is_alive(item["child"]))


def test_a_restarted_node_kills_the_browser_of_an_attempt_that_died_meanwhile(cluster, api):
    job_id = api.submit("opens_browser", args={"chromium": str(program("chromium"))})
    runner = psutil.Process(api.running(job_id, items=1)["pid"])
    tree = runner.children(recursive=True)
    assert any("chrom" in each.name() for each in tree)

    cluster.nodes["a"].kill()
    for process in (runner.parent(), *runner.children()):
        process.suspend()  # so that neither the reaper nor Playwright's driver can clean up
    runner.kill()
    cluster.nodes["a"].start()

    assert api.wait(job_id)["reason"] == "lost"
    until(lambda: not any(map(is_alive, tree)))


def test_an_attempt_finishes_its_job_though_its_node_has_died(cluster, api, site):
    job_id = api.submit("follow", args={"url": site.chain(4, gate_at=2)})
    api.running(job_id, items=2)

    cluster.nodes["a"].kill()
    site.opened.set()

    job = api.wait(job_id)
    assert (job["state"], job["items"], job["attempts"][0]["exit_code"]) == ("succeeded", 4, None)


def test_a_replaced_attempt_stops_itself_and_its_late_items_are_refused(cluster, api, site):
    job_id = api.submit("stamped", args={"url": site.chain(5, gate_at=2)}, retries=1)
    zombie = api.running(job_id, items=2)["pid"]
    os.kill(zombie, signal.SIGSTOP)
    cluster.nodes["a"].kill()  # so that nobody else can stop it
    cluster.add_node("b")
    api.wait(job_id, lambda job: len(job["attempts"]) == 2 and job["items"] == 2)

    # Only the zombie gets past the gate, and so writes exactly where the new attempt would next.
    rival = api.running(job_id)["pid"]
    os.kill(rival, signal.SIGSTOP)
    site.opened.set()
    os.kill(zombie, signal.SIGCONT)
    log = cluster.folder / f"a/logs/testbed/stamped/{job_id}.log"
    until(lambda: "has already ended" in log.read_text(), "the refusal", seconds=4)
    os.kill(rival, signal.SIGCONT)

    job = api.wait(job_id)
    assert [each["reason"] for each in job["attempts"]] == ["lost", "finished"]
    assert [(each["title"], each["attempt"]) for each in api.items(job_id)] == [
        (str(number), "2") for number in range(5)
    ]
    until(lambda: not is_alive(zombie))


def test_a_node_that_accepts_connections_and_never_answers_loses_its_jobs_to_another(cluster, api):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"http://127.0.0.1:{mute.getsockname()[1]}"
        cluster.add_node("mute", "--public-url", address, slots=100)  # the least loaded by far

        jobs = [api.wait(job_id) for job_id in [api.submit("counting") for _ in range(2)]]

        assert [[each["node"] for each in job["attempts"]] for job in jobs] == [["a"], ["a"]]
        assert "mute did not take its jobs" in cluster.schedulers[0].log.read_text()


def test_a_node_with_a_full_disk_takes_no_jobs_and_says_why(cluster, api):
    cluster.add_node("full", "--label", "x", "--min-free-disk", "1000TB")

    job_id = api.submit("counting", labels=["x"])

    assert api.finish("counting")["attempts"][0]["node"] == "a"
    assert "full has a full disk" in api.job(job_id)["message"]
    assert "has a full disk" in cluster.crawlctl("nodes").stdout


def test_a_node_that_cannot_start_the_process_says_so(cluster, api):
    shutil.rmtree(work := cluster.folder / "a/work", ignore_errors=True)
    work.write_text("a file where a folder should be")

    job = api.finish("counting")
    work.unlink()

    assert (job["reason"], job["message"][:21]) == ("cannot_start", "a could not start it:")


def test_drain_lets_jobs_finish_and_starts_no_more(cluster, api, site):
    running = api.submit("follow", args={"url": site.chain(1, gate_at=0)})
    api.running(running)

    assert "still running: 1" in cluster.crawlctl("nodes", "drain", "a").stdout
    waiting = api.submit("counting")
    site.opened.set()
    assert "It is empty" in cluster.crawlctl("nodes", "drain", "a", "--wait").stdout

    assert api.job(running)["state"] == "succeeded"
    assert "a is draining" in api.job(waiting)["message"]
    cluster.crawlctl("nodes", "resume", "a")
    assert api.wait(waiting)["state"] == "succeeded"
