"""Real nodes come and go with the queue."""

import sys

import pytest
import urllib3

from crawlplatform.errors import UnavailableError
from tests.support.cluster import BIN, Cluster, Service
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

JOBS, MAX_NODES = 200, 3


@pytest.fixture
def cluster(tmp_path, redis):
    with Cluster(tmp_path, CRAWL_REDIS_URL=redis.url) as cluster:
        yield cluster


@pytest.fixture
def api(cluster):
    return cluster.api


def autoscale(cluster, *arguments, name="autoscale"):
    env = cluster.env | {"CRAWL_TOKEN": cluster.node_token, "TMPDIR": str(cluster.folder)}
    command = [BIN / "crawlctl", "autoscale", *arguments]
    cluster.nodes[name] = Service(name, command, env, cluster.folder)
    return cluster.nodes[name]


def status_of(cluster, path):
    return urllib3.request("GET", cluster.urls[0] + path, retries=False).status


def test_jobs_take_the_fleet_from_zero_to_its_bound_and_back(cluster, api, site):
    until(lambda: status_of(cluster, "/readyz") == status_of(cluster, "/livez") == 200)
    assert status_of(cluster, "/health") == 503
    with pytest.raises(UnavailableError, match="no node is alive"):
        api.deploy("testbed")

    node = [BIN / "crawlctl", "node", "--ephemeral", "--slots", "2", "--exit-when-idle", "3s"]
    for name in ("first", "second"):
        autoscale(cluster, "--max", str(MAX_NODES), "--slots", "2", "--", *node, name=name)
    until(api.is_healthy, "a scaler to ask")
    api.deploy("testbed")
    until(lambda: not api.all("/api/nodes"), "the node of the deploy to go")

    site.fill(JOBS)
    ids = [api.submit("follow", args={"url": f"{site.url}/{number}"}) for number in range(JOBS)]
    sizes = []

    def is_done():
        sizes.append(len(api.all("/api/nodes")))
        return not (sizes[-1] or api.get("/api/capacity")["slots_wanted"])

    until(is_done, "the fleet to go", seconds=900)

    assert max(sizes) == MAX_NODES
    jobs = list(map(api.job, ids))
    assert {(job["state"], len(job["attempts"])) for job in jobs} == {("succeeded", 1)}
    assert list(map(api.titles, ids)) == [[str(number)] for number in range(JOBS)]
    assert api.all("/api/alerts") == []
    assert api.is_healthy()
    assert "error" not in {each["level"] for each in api.all("/api/diagnosis")}
    until(lambda: not list(cluster.folder.glob("crawl-node-*")), "the nodes' folders to go")


def test_a_command_that_fails_is_tried_again_and_one_that_submits_is_not(cluster, api, tmp_path):
    script = "import sys; f = open('starts', 'a+'); print(sys.argv[1], file=f); exit(f.tell() < 20)"

    scaler = autoscale(cluster, "--min=1", "--max=5", "--", sys.executable, "-c", script, "{name}")

    until(lambda: scaler.log.read_text().count("Starting") == 2, "the second start")
    request = {"slots": 4, "min": 1, "max": 5, "start_timeout": "5m", "ahead": "1m"}
    assert api.call("POST", "/api/capacity/launches", request)["results"] == []
    assert "exited with code 1" in scaler.log.read_text()
    until(lambda: len(set((tmp_path / "starts").read_text().split())) == 2)


def test_sigterm_lets_a_plain_job_finish_and_hands_a_resumable_one_on(cluster, api, site):
    leaving = cluster.add_node("leaving", "--ephemeral", "--drain-timeout", "5m")
    api.deploy("testbed")
    args = {"url": site.chain(4, gate_at=2)}
    plain, resumable = (api.submit("follow", args=args, resume=each) for each in (False, True))
    for job_id in (plain, resumable):
        api.running(job_id, items=2)
    cluster.add_node("staying")

    leaving.process.terminate()

    api.wait(resumable, lambda job: job["attempts"][-1]["node"] == "staying")
    assert leaving.process.poll() is None
    site.opened.set()
    attempts = {
        job_id: [(each["node"], each["reason"]) for each in api.wait(job_id)["attempts"]]
        for job_id in (plain, resumable)
    }
    assert attempts[plain] == [("leaving", "finished")]
    assert attempts[resumable] == [("leaving", "node_stopped"), ("staying", "finished")]
    assert api.titles(plain) == api.titles(resumable) == ["0", "1", "2", "3"]
    assert leaving.process.wait(90) == 0
    assert [each["name"] for each in api.all("/api/nodes")] == ["staying"]


def test_the_end_of_the_drain_timeout_costs_no_retry_and_a_vanished_node_no_alert(
    cluster, api, site
):
    leaving = cluster.add_node("leaving", "--ephemeral", "--drain-timeout", "1s")
    api.deploy("testbed")
    job_id = api.submit("follow", args={"url": site.chain(4, gate_at=2)}, retries=0)
    api.running(job_id, items=2)

    assert leaving.stop() == 0

    site.opened.set()
    spot = cluster.add_node("spot", "--ephemeral")
    assert [each["reason"] for each in api.wait(job_id)["attempts"]] == ["node_stopped", "finished"]
    spot.kill()
    until(lambda: not api.all("/api/nodes"), "the node to leave the list")
    assert api.all("/api/alerts") == []


def test_a_job_that_its_domains_limit_holds_back_gets_no_more_workers(cluster, api, site):
    cluster.add_node("spot", "--ephemeral", slots=8)
    api.deploy("testbed")
    api.limit("127.0.0.1", rate="2/s")
    site.web(2000)

    job_id = api.submit("follow", args={"url": f"{site.url}/0"}, workers=8)

    job = api.wait(job_id, lambda job: job["items"] >= 40)
    # On a busy machine the first attempt may seem free for a moment, and get one companion.
    assert len(job["attempts"]) <= api.get("/api/capacity")["slots_wanted"] <= 2
