"""The main use case: an unchanged Scrapy project, deployed by scrapyd-deploy and run on cron."""

import json
import shutil

import pytest
from scrapyd_client import ScrapydClient
from scrapyd_client.exceptions import ErrorResponse

from tests.support.cluster import run
from tests.support.eggs import PROJECTS
from tests.support.sites import page
from tests.support.waiting import until

pytestmark = pytest.mark.servers

SCHEDULE = """
[schedules.books]
project = "bookshop"
spider = "books"
cron = "* * * * *"
args = {{ url = "{url}" }}
"""


@pytest.fixture(scope="module")
def checkout(cluster, tmp_path_factory):
    folder = shutil.copytree(PROJECTS / "bookshop", tmp_path_factory.mktemp("work") / "bookshop")
    deployed = run("scrapyd-deploy", "--version", "1", env=cluster.env, cwd=folder)
    assert deployed.returncode == 0, deployed.stdout + deployed.stderr
    return folder


@pytest.fixture
def library(site):
    site.pages = {"/": page("Index", "/a", "/b"), "/a": page("Emma"), "/b": page("Ulysses")}
    return site


def test_it_runs_on_cron_with_its_own_components(cluster, api, checkout, library):
    (checkout / "crawl.toml").write_text(SCHEDULE.format(url=library.url))

    assert "+ schedule books" in cluster.crawlctl("apply", cwd=checkout).stdout
    job = api.wait(until(lambda: api.all("/api/jobs", schedule="books"))[-1]["id"])
    api.call("DELETE", "/api/schedules/books")

    assert (job["state"], job["complete"]) == ("succeeded", True)
    assert job["planned_at"].endswith(":00Z")
    items = api.items(job["id"])
    assert sorted(item["title"] for item in items) == ["EMMA", "ULYSSES"]
    _, headers, _ = library.hits[0]
    assert (headers["User-Agent"], headers["X-Signature"]) == ("bookshop-bot", "bookshop")
    feed = cluster.folder / "node-1/work/bookshop/feeds" / f"books-{job['id']}.jsonl"
    assert [json.loads(line) for line in feed.read_text().splitlines()] == items


def test_scrapyd_deploy_fails_on_a_broken_egg_and_shows_why(cluster, api, checkout, tmp_path):
    broken = shutil.copytree(checkout, tmp_path / "broken")
    (broken / "bookshop/spiders/typo.py").write_text("import scrapi\n")

    deployed = run("scrapyd-deploy", "--version", "2", env=cluster.env, cwd=broken)

    assert deployed.returncode == 1
    assert 'File "bookshop/spiders/typo.py", line 1' in deployed.stdout
    assert "The module 'scrapi' is missing on the node" in deployed.stdout
    assert api.get("/listversions.json", project="bookshop")["versions"] == ["1"]


def test_the_scrapyd_client_command_lists_and_schedules(cluster, api, checkout, library):
    def client(*arguments):
        return run("scrapyd-client", *arguments, env=cluster.env, cwd=checkout).stdout.split()

    assert client("projects") == ["bookshop", "testbed"]
    assert client("spiders", "-p", "bookshop") == ["bookshop:", "books"]
    job_id = client("schedule", "-p", "bookshop", "books", "--arg", f"url={library.url}")[-1]
    assert api.wait(job_id)["items"] == 2


def test_the_scrapyd_client_library_follows_and_cancels_a_job(cluster, api, site):
    client = ScrapydClient(cluster.urls[0], "anyone", cluster.token)
    job_id = client.schedule("testbed", "slow", [("url", site.chain(100))])
    pid = api.running(job_id, items=1)["pid"]

    assert [(job["id"], job["pid"]) for job in client.jobs("testbed")["running"]] == [(job_id, pid)]
    assert client.daemonstatus()["running"] == 1
    assert client.cancel("testbed", job_id)["prevstate"] == "running"
    assert api.wait(job_id)["state"] == "cancelled"
    assert client.status(job_id)["currstate"] == "finished"
    assert client.cancel("testbed", job_id)["prevstate"] is None
    with pytest.raises(ErrorResponse, match="did you mean 'slow'"):
        client.schedule("testbed", "sloww")
