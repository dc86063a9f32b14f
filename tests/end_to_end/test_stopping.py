"""Attempts that hang, use too much memory or time out, and the processes that they leave."""

import os
import signal

import psutil
import pytest

from crawlplatform.errors import ConflictError
from tests.support.servers import is_alive, program
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


def test_a_stalled_attempt_is_killed_with_its_tree_and_frees_its_slot(api):
    job = api.finish("blocks_reactor", stall_after="7s")

    [attempt], [item] = job["attempts"], api.items(job["id"])
    assert (job["reason"], attempt["signal"]) == ("stalled", "SIGKILL")
    until(lambda: not is_alive(item["child"]))
    assert api.node("node-1")["busy"] == 0


def test_waiting_for_a_rate_limit_is_not_a_stall(api, site):
    job = api.finish(
        "slow", args={"url": site.chain(2)}, settings={"DOWNLOAD_DELAY": 12}, stall_after="7s"
    )

    assert (job["state"], job["items"]) == ("succeeded", 2)


def test_an_attempt_past_its_timeout_is_asked_to_stop_and_keeps_its_items(api, site):
    job = api.finish("slow", args={"url": site.chain(200)}, timeout="12s")

    assert (job["state"], job["reason"], job["attempts"][0]["signal"]) == (
        "failed",
        "timeout",
        None,
    )
    assert job["items"] > 0
    assert "Spider closed (shutdown)" in api.log(job["id"])


def test_cancel_ends_even_a_spinning_attempt_and_is_refused_afterwards(api):
    job_id = api.submit("blocks_reactor", retries=3)
    pid = api.running(job_id, items=1)["pid"]

    assert "Stopping" in api.call("POST", f"/api/jobs/{job_id}/cancel")["message"]

    job = api.wait(job_id)
    assert (job["state"], len(job["attempts"]), is_alive(pid)) == ("cancelled", 1, False)
    with pytest.raises(ConflictError):
        api.call("POST", f"/api/jobs/{job_id}/cancel")


def test_no_part_of_a_browser_outlives_its_attempt(api):
    job_id = api.submit("opens_browser", args={"chromium": str(program("chromium"))})
    pid = api.running(job_id, items=1)["pid"]
    tree = psutil.Process(pid).children(recursive=True)
    assert any(os.getpgid(each.pid) != pid for each in tree), "Chromium has its own group"

    # Playwright's driver is frozen, so that only the node can kill the browser.
    for process in tree:
        if process.ppid() == pid:
            process.suspend()
    os.kill(pid, signal.SIGKILL)

    assert api.wait(job_id)["reason"] == "crashed"
    until(lambda: not any(map(is_alive, tree)))


def test_cpu_is_counted_for_the_whole_tree(api):
    job = api.finish("uses_cpu")

    [item] = api.items(job["id"])
    assert job["attempts"][0]["cpu_seconds"] >= item["own_cpu"] + 0.95


def test_over_the_ceiling_an_attempt_is_warned_about_and_may_finish(api, site):
    job_id = api.submit(
        "uses_memory", args={"url": site.chain(1, gate_at=0), "megabytes": 300}, memory="300MB"
    )

    api.wait(job_id, lambda job: job["attempts"] and job["attempts"][0]["warning"])
    site.opened.set()

    job = api.wait(job_id)
    assert job["state"] == "succeeded"
    assert job["attempts"][0]["peak_memory"] > 300 * 2**20
    assert "over its memory ceiling of 300MB" in api.log(job_id)


def test_at_twice_the_ceiling_an_attempt_is_killed(api, site):
    job = api.finish(
        "uses_memory", args={"url": site.chain(1, gate_at=0), "megabytes": 400}, memory="200MB"
    )

    assert (job["reason"], job["attempts"][0]["signal"]) == ("memory", "SIGKILL")
    assert "twice its memory ceiling of 200MB" in job["message"]


def test_a_process_that_lingers_after_its_crawl_does_not_keep_the_job_open(api):
    job = api.finish("leaves_thread")

    assert job["state"] == "succeeded"
    until(lambda: not is_alive(job["attempts"][0]["pid"]))
