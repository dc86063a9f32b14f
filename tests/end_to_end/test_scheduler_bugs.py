"""A node, the doctor and the watchdog, when the scheduler is up but answers some calls wrongly."""

import json
import threading
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from tests.support.cluster import Api, Cluster
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

BUG = (500, b'{"message": "a bug"}')
NOT_JSON = (200, b"<html>")
WRONG_JSON = (200, b'{"stop": 1, "now": "never"}')


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, data = self.server.reply_to(self.command, self.path, dict(self.headers), body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = forward  # noqa: N815

    def log_message(self, *_):
        pass


class FaultyProxy(ThreadingHTTPServer):
    """Forwards calls to a scheduler. ``faults`` maps a glob of paths to a reply to give instead."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.faults, self._pool = {}, urllib3.PoolManager(maxsize=16, retries=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reply_to(self, method, path, headers, body):
        for glob, fault in self.faults.copy().items():
            if fnmatch(path, glob):
                return fault
        reply = self._pool.request(method, self.upstream + path, body=body, headers=headers)
        return reply.status, reply.data


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its one node reaches the scheduler through ``cluster.proxy``."""
    with (
        Cluster(tmp_path_factory.mktemp("cluster")) as cluster,
        FaultyProxy(cluster.urls[0]) as proxy,
    ):
        cluster.proxy = proxy
        cluster.add_node("a", slots=2, CRAWL_URL=proxy.url)
        cluster.api.deploy("testbed")
        yield cluster
        proxy.shutdown()


@pytest.fixture
def faults(cluster):
    yield cluster.proxy.faults
    cluster.proxy.faults.clear()


def wait_for_log(cluster, text):
    until(lambda: text in cluster.nodes["a"].log.read_text(), text)


def busy_slots(cluster):
    """Return the count of the node, and that of the scheduler."""
    node = cluster.api.node("a")
    return Api([node["url"]], cluster.token).get("/daemonstatus.json")["running"], node["busy"]


def test_a_failing_log_upload_does_not_lose_the_exit(cluster, api, faults):
    faults["*/attempts/*/log?*"] = BUG

    job = api.finish("counting")

    assert (job["state"], job["attempts"][0]["exit_code"]) == ("succeeded", 0)
    wait_for_log(cluster, f"Cannot upload the log of attempt {job['attempts'][0]['id']}: a bug")
    until(lambda: busy_slots(cluster) == (0, 0))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(BUG, "a bug"), (NOT_JSON, "the reply is not JSON"), (WRONG_JSON, "the scheduler's reply")],
)
def test_the_nodes_heartbeat_survives_a_bad_reply(cluster, api, faults, fault, cause):
    faults["*/nodes/*"] = fault
    wait_for_log(cluster, f"Cannot report to the scheduler: {cause}")
    before = api.node("a")["seen_at"]

    faults.clear()

    until(lambda: api.node("a")["seen_at"] != before, "the next heartbeat")


def test_an_invalid_reply_to_a_claim_frees_the_slot(cluster, api, faults):
    faults["*/attempts/*/claim"] = WRONG_JSON
    job_id = api.submit("counting")

    wait_for_log(cluster, f"attempt {job_id}: the scheduler's reply is invalid")

    api.call("POST", f"/api/jobs/{job_id}/cancel")
    until(lambda: busy_slots(cluster) == (0, 0))


@pytest.mark.parametrize("fault", [BUG, NOT_JSON, WRONG_JSON])
def test_the_doctor_and_the_watchdog_report_a_bad_reply(cluster, faults, receiver, tmp_path, fault):
    faults["/api/pulse*"] = fault
    env = {"CRAWL_URL": cluster.proxy.url, "CRAWL_ALERT_URLS": receiver.hook}

    doctor = cluster.crawlctl("doctor", "--json", **env)
    cluster.crawlctl("watchdog", "--dir", tmp_path, "--patience", "0", **env)

    [failed] = [each for each in json.loads(doctor.stdout)["results"] if each["level"] == "error"]
    assert "scheduler's log" in failed["mend"]
    assert [each["subject"] for each in receiver.alerts()] == ["pulse"]


def test_the_doctor_keeps_its_own_checks_when_the_diagnosis_fails(cluster, faults):
    faults["/api/diagnosis*"] = BUG

    doctor = cluster.crawlctl("doctor", "--json", CRAWL_URL=cluster.proxy.url)

    checks = json.loads(doctor.stdout)["results"]
    assert (checks[0]["name"], checks[-1]["level"]) == ("settings", "error")
    assert "a bug" in checks[-1]["finding"]


def test_slots_are_freed_when_an_exit_or_a_claim_keeps_failing(cluster, api, faults):
    """One test for both, since the node retries each for half a minute."""
    faults |= {"*/attempts/no-exit*/exit": BUG, "*/attempts/no-claim*/claim": BUG}
    api.submit("counting", id="no-exit")
    api.submit("counting", id="no-claim")

    for job_id in ("no-exit", "no-claim"):
        wait_for_log(cluster, f"Dropped attempt {job_id}: a bug")
    faults.clear()

    job = api.wait("no-exit")
    assert (job["state"], job["attempts"][0]["exit_code"]) == ("succeeded", None)
    assert api.wait("no-claim")["state"] == "succeeded"
    until(lambda: busy_slots(cluster) == (0, 0))
