"""The Python client, and globs in commands and routes, against a real cluster."""

import json
from datetime import datetime, timedelta

import pytest

from crawlplatform import Client, IncompleteDataWarning, JobFailedError
from crawlplatform.errors import ConflictError, InvalidError
from tests.support.ports import spare_port
from tests.support.sites import page

pytestmark = [
    pytest.mark.servers,
    pytest.mark.long,
    pytest.mark.filterwarnings("error::crawlplatform.IncompleteDataWarning"),
]


@pytest.fixture
def client(cluster):
    return Client([f"http://127.0.0.1:{spare_port()}", *cluster.urls], cluster.token)


def test_a_spider_is_run_and_its_items_are_read(cluster, site, monkeypatch):
    site.pages |= {"/": page("café", "/2"), "/2": page("two")}
    monkeypatch.delenv("CRAWL_DIR", raising=False)
    for name in ("CRAWL_URL", "CRAWL_TOKEN"):
        monkeypatch.setenv(name, cluster.env[name])

    job = Client().run("follow", project="testbed", args={"url": site.url}, key="title")

    assert list(job.wait(check=True).items()) == [{"title": "café"}, {"title": "two"}]
    assert (job.state, job.item_count, job.finished_at > job.as_of) == ("succeeded", 2, True)
    assert [(row["change"], row["new"]) for row in job.changes()] == [
        ("new", "café"),
        ("new", "two"),
    ]
    assert [row["_job"] for row in job.history("two")] == [job.id]
    assert job.cancel().state == "succeeded"


def test_a_job_that_does_not_succeed_never_looks_like_one_that_did(client):
    job = client.run("counting", project="testbed", labels=["nowhere"])

    with pytest.raises(TimeoutError, match=r"is queued\. .*nowhere"):
        job.wait(timeout=0)
    with pytest.raises(JobFailedError, match="was cancelled"):
        job.cancel().wait(check=True)
    with pytest.warns(IncompleteDataWarning, match="was cancelled") as caught:
        assert list(job.items()) == []
    assert caught[0].filename == __file__
    with pytest.raises(InvalidError, match="did you mean 'retries'"):
        client.run("counting", project="testbed", retrys=1)


def test_a_schedules_data_comes_as_flat_rows(client, api, site):
    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.url}, "key": "title"}
    for name in ("shop-a", "shop-b"):
        api.call("PUT", f"/api/schedules/{name}", spec | {"cron": "@yearly"})
    jobs = []
    for second in ("old", "new"):
        site.pages |= {"/": page("same", "/2"), "/2": page(second)}
        jobs.append(client.run_schedule("shop-a").wait(check=True))

    assert list(client.latest("shop-a", where="title~ne")) == [
        {"_schedule": "shop-a", "_as_of": jobs[1].as_of, "title": "new"}
    ]
    assert list(client.changes("shop-a", "gone")) == [
        {"change": "gone", "key": "old", "field": "title", "old": "old", "new": None}
    ]
    history = client.history(["shop-a"], "old", since=timedelta(days=1))
    assert [(row["_schedule"], row["_present"], row.get("title")) for row in history] == [
        ("shop-a", True, "old"),
        ("shop-a", False, None),
    ]
    feed = list(client.feed("shop-a"))
    assert [row["title"] for row in feed] == ["same", "old", "same", "new"]
    assert isinstance(feed[0]["_as_of"], datetime)
    assert list(client.feed("shop-a", cursor=feed[0]["_cursor"])) == feed[1:]
    assert [job.id for job in client.jobs(schedule="shop-*")] == [jobs[1].id, jobs[0].id]

    with pytest.warns(IncompleteDataWarning, match="shop-b: None of its jobs"):
        assert len(list(client.latest("shop-*"))) == 2
    with pytest.warns(IncompleteDataWarning, match="left out: shop-b"):
        assert {row["schedule"] for row in client.changes("shop-?")} == {"shop-a"}
    with pytest.raises(ConflictError, match="shop-b"):
        list(client.latest("shop-*", strict=True))
    with pytest.raises(InvalidError, match="is a glob"):
        client.run_schedule("shop-*")


@pytest.mark.long
def test_commands_take_a_glob(cluster, api, site):
    def crawlctl(*arguments):
        done = cluster.crawlctl(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.url}, "archive": True}
    for name in ("g-1", "g-2", "other"):
        api.call("PUT", f"/api/schedules/{name}", spec | {"cron": "@yearly"})
    site.pages["/"] = page("one")

    assert crawlctl("schedules", "pause", "g-*").startswith("Paused 2 schedules: g-1, g-2.")
    listed = json.loads(crawlctl("schedules", "list", "g-?,other", "--json"))["results"]
    assert [each["paused"] for each in listed] == [True, True, False]
    assert crawlctl("schedules", "resume", "g-[2]") == "Resumed 1 schedule: g-2.\n"
    assert crawlctl("schedules", "run", "g-*", "--wait").count(" succeeded. ") == 2
    assert crawlctl("replay", "--schedule", "g-*", "--since", "1h", "--wait").startswith("g-1  ")
    assert len(json.loads(crawlctl("jobs", "--schedule", "g-*", "--json"))["results"]) == 4
    assert crawlctl("coverage", "g-*") == "g-1: no window yet\ng-2: no window yet\n"
    assert crawlctl("coverage", "g-*", "--outcome", "failed") == "There are none.\n"
    assert "no job of g-1 has failed" in cluster.crawlctl("accept", "g-*").stderr
    assert "no schedule matches 'x*'" in cluster.crawlctl("schedules", "rm", "g-*,x*", "-y").stderr
    assert crawlctl("schedules", "rm", "g-*", "-y").startswith("Removed 2 schedules: g-1, g-2.")
    assert api.all("/api/schedules/g-*,other") == [api.get("/api/schedules/other")]
