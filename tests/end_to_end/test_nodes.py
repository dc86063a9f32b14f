"""A node still behaves as scrapyd does, and jobs are placed on the right node."""

import json
import shutil
from urllib.parse import urlencode

import pytest
import urllib3

from crawlplatform.errors import ForbiddenError
from tests.support.cluster import BIN, ROOT, Api, Cluster, Service
from tests.support.eggs import tiny_egg
from tests.support.ports import spare_port
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def node_url(api):
    return api.node("node-1")["url"]


def visit(url, password=None, method="GET", **headers):
    login = urllib3.make_headers(basic_auth=f"anyone:{password}") if password else {}
    return urllib3.request(method, url, headers=login | headers, retries=False)


@pytest.mark.parametrize("path", ["/", "/jobs", "/logs/", "/listjobs.json", "/daemonstatus.json"])
def test_scrapyds_pages_need_a_token_that_can_read(cluster, api, node_url, path):
    refused = visit(node_url + path)

    assert (refused.status, refused.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    assert visit(node_url + path, "a guess").status == 401
    assert visit(node_url + path, cluster.node_token).status == 403
    assert visit(node_url + path, api.new_token("read")).status == 200


def test_a_revoked_token_is_refused(api, node_url):
    token = api.call("POST", "/api/tokens", {"name": "leaver", "role": "read"})["token"]
    assert visit(node_url, token).status == 200

    api.call("DELETE", "/api/tokens/leaver")

    until(lambda: visit(node_url, token).status == 401)


def test_scrapyds_pages_show_a_job_and_its_log_and_can_cancel_it(cluster, api, node_url, site):
    job_id = api.submit("slow", args={"url": site.chain(100)})
    pid = api.running(job_id, items=1)["pid"]
    cancel = f"{node_url}/cancel.json?project=testbed&job={job_id}"

    assert f"<td>{pid}</td>" in visit(f"{node_url}/jobs", cluster.token).data.decode()
    assert "<li>testbed</li>" in visit(node_url, cluster.token).data.decode()
    assert visit(cancel, cluster.token, "POST", Origin="http://elsewhere.test").status == 403
    assert visit(cancel, cluster.token, "POST", Origin=node_url).json()["prevstate"] == "running"

    assert api.wait(job_id)["state"] == "cancelled"
    [finished] = until(lambda: visit(f"{node_url}/listjobs.json", cluster.token).json()["finished"])
    assert finished["id"] == job_id
    assert b"Spider opened" in visit(node_url + finished["log_url"], cluster.token).data


def test_a_node_forwards_an_egg_and_a_job_to_the_scheduler(cluster, api, node_url):
    admin, submitter = Api([node_url], cluster.token), Api([node_url], api.new_token("submit"))
    with pytest.raises(ForbiddenError, match="role admin"):
        submitter.deploy("direct", tiny_egg())

    admin.deploy("direct", tiny_egg(yields=7))
    form = urlencode({"project": "direct", "spider": "one", "jobid": "mine"}).encode()
    for _ in range(2):
        reply = submitter.send("POST", "/schedule.json", body=form, content_type=FORM).json()

    assert reply["jobid"] == "mine"
    assert api.items(api.wait("mine")["id"]) == [{"value": 7}]
    assert len(api.all("/api/jobs", project="direct")) == 1
    assert submitter.get("/status.json", job="mine")["currstate"] == "finished"


def test_an_attempt_sees_no_secret_of_the_platform_and_shows_none_of_its_own(cluster, api):
    job = api.finish(
        "describes_process", args={"argument": "a b"}, settings={"FTP_PASSWORD": "hunter2"}
    )

    [seen] = api.items(job["id"])
    assert (seen["argument"], seen["password"]) == ("a b", "hunter2")
    assert seen["addons"] == ["AttemptContext", "Addon", "JobLimits"]
    assert (seen["listening"], seen["jobdir"]) == ([], None)
    assert seen["environment"]["CRAWL_JOB_ID"] == job["id"]
    exposed = json.dumps([seen["environment"], seen["command"]]) + api.log(job["id"])
    exposed += "".join(path.read_text() for path in cluster.folder.glob("*.log"))
    for secret in (cluster.token, cluster.node_token, "hunter2"):
        assert secret not in exposed


def test_a_job_can_tighten_a_limit_but_not_loosen_it(api, site):
    settings = {"DOWNLOAD_DELAY": 0, "DEPTH_LIMIT": 2}

    job = api.finish("delay_attribute", args={"url": site.chain(10)}, settings=settings)

    assert job["items"] == 3
    assert "DOWNLOAD_DELAY = 0 is ignored" in api.log(job["id"])
    assert "'DOWNLOAD_DELAY': 1," in api.log(job["id"])


def test_many_items_arrive_whole_and_a_log_can_be_followed(api):
    job_id = api.submit("counting", args={"count": 5000})

    followed = b"".join(api.stream(f"/api/jobs/{job_id}/log", follow=True)).decode()

    assert followed == api.log(job_id)
    assert "attempt 1 succeeded" in followed
    assert api.items(job_id) == [{"number": number} for number in range(5000)]
    assert api.send("GET", f"/api/jobs/{job_id}/items?offset=4999").data == b'{"number":4999}\n'


def test_jobs_go_by_priority_to_a_node_with_their_labels_and_say_what_they_wait_for(tmp_path, site):
    with Cluster(tmp_path) as cluster:
        api = cluster.api
        cluster.add_node("small", slots=1)
        api.deploy("testbed")
        api.deploy("tiny", tiny_egg())
        blocker = api.submit("follow", args={"url": site.chain(1, gate_at=0)})
        api.running(blocker)
        abroad = api.submit("counting", labels=["eu"], priority=9)
        low, high = api.submit("counting"), api.submit("one", project="tiny", priority=5)

        assert api.job(abroad)["reason"] == "waiting_for_labels"
        assert api.job(low)["reason"] == "waiting_for_slot"
        site.opened.set()
        assert api.wait(high)["finished_at"] <= api.wait(low)["started_at"]
        cluster.add_node("paris", "--label", "eu")
        assert api.wait(abroad)["attempts"][0]["node"] == "paris"


def test_plain_scrapyd_joins_with_the_shipped_config_and_keeps_its_id_when_it_moves(tmp_path):
    with Cluster(tmp_path) as cluster:
        seen = []
        for name in ("before", "after"):
            port = spare_port()
            config = shutil.copy(ROOT / "deploy/scrapyd.conf", tmp_path / "scrapyd.conf")
            text = config.read_text().replace("6801", str(port))
            config.write_text(text.replace("# node_name = node-1", f"node_name = {name}"))
            node = cluster.nodes[name] = Service(name, [BIN / "scrapyd"], cluster.env, tmp_path)
            seen.append(until(lambda name=name: cluster.api.node(name)))
            assert seen[-1]["url"] == f"http://127.0.0.1:{port}"
            cluster.api.deploy("tiny", tiny_egg())
            assert cluster.api.finish("one", project="tiny")["state"] == "succeeded"
            assert node.stop() in (0, -15)

        assert seen[0]["id"] == seen[1]["id"]
        assert len(cluster.api.all("/api/nodes")) == 1
