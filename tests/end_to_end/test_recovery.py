"""A quick check that a crawl survives crashes. tests/chaos makes the thorough one."""

import os
import signal

import pytest

from tests.support.cluster import Cluster
from tests.support.waiting import until

pytestmark = pytest.mark.servers


def test_each_item_is_stored_once_after_a_worker_and_the_leader_are_killed(tmp_path, redis, site):
    with Cluster(tmp_path, schedulers=2, CRAWL_REDIS_URL=redis.url) as cluster:
        api = cluster.api
        cluster.add_node("a")
        api.deploy("testbed")
        args = {"url": site.chain(10, gate_at=5)}
        job_id = api.submit("follow", args=args, resume=True, retries=1)
        pid = api.running(job_id, items=5)["pid"]
        until(lambda: "/5" in site.paths())

        cluster.leader().kill()
        os.kill(pid, signal.SIGKILL)
        site.opened.set()

        job = api.wait(job_id)
        assert (job["state"], job["complete"]) == ("succeeded", True), job["message"]
        assert [each["reason"] for each in job["attempts"]] == ["crashed", "finished"]
        assert api.titles(job_id) == list("0123456789")
        assert site.paths().count("/0") == 1  # it resumed, and did not start over
        until(lambda: not redis.keys(f"*:job:{job_id}:*"), "its keys to be freed")
