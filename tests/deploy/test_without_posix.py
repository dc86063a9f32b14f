"""A real node and real jobs, on the code paths that they take on Windows."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from crawlplatform.protocol import MB
from scheduler.local.eggs import built_in_egg
from scheduler.node import processes, runner_process
from tests.support.cluster import ROOT, Cluster, browser_parts, is_fork_server, owned_by
from tests.support.servers import is_alive
from tests.support.sites import page, scripted
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

WITHOUT_POSIX = {"PYTHONPATH": str(ROOT / "tests" / "support" / "without_posix")}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, CRAWL_REDIS_URL=redis.url, **WITHOUT_POSIX) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("testbed")
        yield cluster


@pytest.mark.parametrize("use", ["os.fork", "os.wait4", "signal.SIGKILL", "__import__('fcntl')"])
def test_the_posix_calls_are_really_missing(use):
    command = [sys.executable, "-c", f"import os, signal; {use}"]
    done = subprocess.run(command, env=WITHOUT_POSIX, capture_output=True, text=True)

    assert done.stderr.splitlines()[-1].startswith(("AttributeError", "ModuleNotFoundError"))


def test_a_job_runs_and_its_whole_tree_is_measured(cluster, api, site):
    job_id = api.submit(
        "uses_memory", args={"url": site.chain(1, gate_at=0), "megabytes": 300}, memory="300MB"
    )
    until(lambda: "over its memory ceiling" in api.log(job_id), "the node to see the child")
    site.opened.set()

    job = api.wait(job_id)
    [attempt] = job["attempts"]
    assert (job["state"], api.items(job_id)) == ("succeeded", [{"survived": True}])
    assert attempt["peak_memory"] > 300 * MB
    assert attempt["cpu_seconds"] > 0
    assert not any(map(is_fork_server, owned_by(cluster.owner)))


def test_a_cancelled_job_closes_its_spider(cluster, api, site):
    job_id = api.submit("slow", args={"url": site.chain(200)})
    api.running(job_id, items=1)

    api.call("POST", f"/api/jobs/{job_id}/cancel")

    job = api.wait(job_id)
    assert (job["state"], job["attempts"][0]["signal"]) == ("cancelled", None)
    assert "Spider closed (shutdown)" in api.log(job_id)
    assert not list(cluster.folder.glob("node-1/work/*/.stop-*"))


def test_a_job_that_ignores_the_stop_request_is_killed_with_its_tree(api):
    job_id = api.submit("blocks_reactor")
    pid = api.running(job_id, items=1)["pid"]
    [item] = api.items(job_id)

    api.call("POST", f"/api/jobs/{job_id}/cancel")

    assert (api.wait(job_id)["state"], is_alive(pid)) == ("cancelled", False)
    until(lambda: not is_alive(item["child"]))


def test_the_browser_works_on_a_loop_without_subprocesses(cluster, api, site):
    api.deploy("crawlplatform", built_in_egg())
    site.pages |= {"/": scripted("show('drawn', '/large')"), "/large": page("x" * 300_000)}
    as_on_windows = {"_PLAYWRIGHT_THREADED_LOOP": True}

    job = api.finish(
        "site",
        project="crawlplatform",
        args={"url": site.url},
        engine="browser",
        settings=as_on_windows,
    )

    assert (job["state"], job["items"]) == ("succeeded", 2), api.log(job["id"])
    assert "drawn" in api.titles(job["id"])
    assert "Traceback" not in api.log(job["id"])
    until(lambda: not browser_parts(cluster.owner)["driver"])


def test_ctrl_c_from_nssm_stops_the_node_and_costs_its_job_nothing(cluster, api, site):
    node = cluster.add_node("stopped", "--label", "stopped")
    job_id = api.submit("slow", args={"url": site.chain(200)}, labels=["stopped"])
    api.running(job_id, items=1)

    node.signal(signal.SIGINT)

    assert node.process.wait(60) == 0
    assert api.job(job_id)["attempts"][0]["reason"] == "node_stopped"
    assert "Spider closed (shutdown)" in api.log(job_id)


def test_a_process_whose_parents_pid_was_reused_is_not_counted_in_the_tree(monkeypatch, tmp_path):
    with subprocess.Popen(["sleep", "60"]) as member:
        older = psutil.Process(os.getpid())
        monkeypatch.setattr(processes, "POSIX", False)
        monkeypatch.setattr(processes._table, "children", lambda: {member.pid: [older]})
        tree = processes.ProcessTree(member.pid, f"{tmp_path}|")

        used = tree.measure()
        member.kill()

    assert used < 10 * MB


def test_a_fault_is_named_as_windows_names_it():
    assert list(map(runner_process._signal_name, (3, -9, 3221225477))) == [
        None,
        "SIGKILL",
        "0xC0000005",
    ]
