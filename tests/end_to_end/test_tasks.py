"""Jobs with tasks. They run on PostgreSQL here, and without Redis, which they do not need."""

import json
import os
import signal

import pytest

from crawlplatform.errors import InvalidError
from tests.support.cluster import Cluster
from tests.support.sites import Reply, page, redirect

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgresql):
    env = {"CRAWL_DATABASE_URL": postgresql.new_database(), "CRAWL_TASK_TIMEOUT": "8s"}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        yield cluster.with_node_and_projects()


@pytest.fixture
def args(site):
    site.pages = {
        "/shared": page("shared"),
        "/detail": page("detail"),
        "/broken": Reply(status=410),
    }
    return {"url": site.url}


def tasks_of(api, job_id, state):
    return {each["key"]: each for each in api.all(f"/api/jobs/{job_id}/tasks", state=state)}


def test_items_are_stored_once_despite_kills_and_a_crashing_task_fails_alone(api, args):
    keys = [f"{number:04}" for number in range(400)]
    job_id = api.submit("lookup", args=args, tasks=[*keys[:300], "poison", *keys[300:]], workers=3)

    os.kill(api.running(job_id, items=30)["pid"], signal.SIGKILL)

    job = api.wait(job_id)
    assert (job["state"], job["complete"], api.titles(job_id)) == ("succeeded", False, keys)
    assert job["tasks"] == {
        "queued": 0,
        "running": 0,
        "succeeded": 400,
        "failed": 1,
        "cancelled": 0,
    }
    assert tasks_of(api, job_id, "failed")["poison"]["tries"] == 3
    assert [each["count"] for each in api.all("/api/alerts") if job_id in each["subject"]] == [1]


def test_a_task_that_kills_its_process_fails_alone(api, args):
    job = api.finish("lookup", args=args, tasks=["a", "poison", "b"])

    assert (job["state"], job["complete"]) == ("succeeded", False)
    assert api.titles(job["id"]) == ["a", "b"]
    assert tasks_of(api, job["id"], "failed")["poison"]["tries"] == 3


def test_a_task_that_hangs_is_taken_back_and_one_that_waits_for_its_domain_is_not(api, args, site):
    api.call("POST", "/api/domains/localhost/pause")
    waiting = api.submit(
        "lookup", args={"url": site.url.replace("127.0.0.1", "localhost")}, tasks=["w"]
    )
    api.wait(waiting, lambda job: job["tasks"]["running"])
    hanging = api.submit("lookup", args=args, tasks=["hang", "a", "b"])

    api.wait(hanging, lambda job: job["attempts"] and job["attempts"][0]["reason"] == "stalled")

    [task] = [each for each in api.all(f"/api/jobs/{hanging}/tasks") if each["key"] == "hang"]
    assert (task["tries"], task["error"]) == (1, "A task made no progress for 8s.")
    assert api.titles(hanging) == ["a", "b"]
    api.call("POST", f"/api/jobs/{hanging}/cancel")
    api.call("POST", "/api/domains/localhost/resume")
    assert (
        len(api.wait(waiting)["attempts"]),
        tasks_of(api, waiting, "succeeded")["w"]["tries"],
    ) == (1, 1)


def test_a_file_is_run_and_its_failed_tasks_are_listed_and_retried(cluster, api, args, site):
    site.pages["/broken"] = Reply(status=400)
    rows = "\ufeffCounty export\nParcel ID;Town\n007;Köln\n007;x\n1;\n2;\nbroken;\nunusable;"
    (cluster.folder / "ids.csv").write_text(rows, newline="\r\n")
    command = ["run", "lookup", "-p", "testbed", "-a", f"url={site.url}", "--tasks", "ids.csv"]

    done = cluster.crawlctl(*command, "--wait", "--json")

    job = json.loads(done.stdout)
    assert "Tasks read: 5. Dropped as duplicates: 1." in done.stderr
    assert {"title": "007", "Town": "Köln"} in api.items(job["id"])
    assert site.paths().count("/shared") == 3 + 3  # once for each try of each task
    listing = cluster.crawlctl("tasks", job["id"], "--state", "failed").stdout
    assert f"HTTP 400 at {site.url}/broken" in listing
    assert "requests_for raised ValueError: no such county" in listing

    site.pages["/broken"] = page("fixed")
    again = json.loads(cluster.crawlctl("tasks", "retry", job["id"], "--json").stdout)
    assert api.running(again["id"], items=1)
    assert (api.titles(again["id"]), sum(again["tasks"].values())) == (["broken"], 2)
    api.call("POST", f"/api/jobs/{again['id']}/cancel")


def test_a_files_encoding_is_detected_or_given_and_is_reported(cluster, api, args, site):
    (cluster.folder / "goods.txt").write_bytes("чайник".encode("cp1251"))
    (cluster.folder / "towns.txt").write_bytes("Rīga".encode("cp1257"))
    command = ["run", "lookup", "-p", "testbed", "-a", f"url={site.url}", "--wait", "--json"]

    detected = cluster.crawlctl(*command, "--tasks", "goods.txt")
    given = cluster.crawlctl(*command, "--tasks", "towns.txt", "--encoding", "cp1257")

    assert "Tasks read: 1. Encoding: windows-1251." in detected.stderr
    assert api.titles(json.loads(detected.stdout)["id"]) == ["чайник"]
    assert "Encoding: windows-1257." in given.stderr
    assert api.titles(json.loads(given.stdout)["id"]) == ["Rīga"]


def test_a_list_is_not_replaced_by_a_file_in_the_wrong_encoding(cluster, api):
    saved = api.send("PUT", "/api/lists/goods", body="чайник".encode("cp1251")).json()
    (cluster.folder / "more.txt").write_bytes("чайник\nутюг".encode("cp1251"))  # noqa: RUF001

    done = cluster.crawlctl("lists", "save", "goods", "more.txt", "--encoding", "utf-8")

    assert saved == {"name": "goods", "size": 1, "duplicates": 0, "encoding": "windows-1251"}
    assert "more.txt: line 1: it is not utf-8; set --encoding to the right one" in done.stderr
    assert saved | {"encoding": None} in api.all("/api/lists")


def test_a_task_says_so_if_a_pipeline_or_a_middleware_has_dropped_its_work(api, site):
    replies = iter([Reply(status=400), page("at last")])
    site.pages = {"/": page("home", "/flaky"), "/flaky": lambda: next(replies)}
    offsite = site.url.replace("127.0.0.1", "localhost")

    job = api.finish("early_item", tasks=[f"{site.url}/", offsite])

    retried, dropped = (each["error"] for each in api.all(f"/api/jobs/{job['id']}/tasks"))
    assert "a pipeline dropped an item" in retried
    assert "see allowed_domains" in dropped


def test_site_takes_a_schedules_list_of_sites_each_with_its_own_bounds(cluster, api, site):
    site.web(30)
    site.pages |= {"/": page("home", "/moved", "/29", "/dead"), "/moved": redirect("/29")}
    site.pages |= {"/29": page("last"), "/dead": Reply(status=400)}
    away = site.url.replace("127.0.0.1", "localhost")
    rows = f"url,depth,max_pages\n{site.url}/0,1,\n{away}/0,,7\n{site.url}/,,"
    (cluster.folder / "sites.csv").write_text(rows)
    cluster.crawlctl("lists", "save", "sites", "sites.csv")
    api.call("PUT", "/api/schedules/sites", {"spider": "site", "tasks": "sites", "cron": "@yearly"})

    job = api.wait(api.call("POST", "/api/schedules/sites/run")["id"])

    assert (job["items"], job["tasks"]["succeeded"], job["complete"]) == (5 + 7 + 2, 3, False)
    errors = [each["error"] for each in tasks_of(api, job["id"], "succeeded").values()]
    assert errors[:2] == [None, "it stopped at its budget, max_pages = 7"]
    assert [each["cause"] for each in api.all(f"/api/jobs/{job['id']}/failures")] == ["HTTP 400"]
    assert "the schedule sites has this list" in cluster.crawlctl("lists", "rm", "sites").stderr


@pytest.mark.parametrize(
    ("spider", "tasks", "words"),
    [
        ("follow", ["a"], "follow takes none"),
        ("lookup", "missing", "there is no list 'missing'"),
        ("lookup", [], "give 1 to 10,000"),
        ("lookup", ["a", ""], "number 2: it has no key"),
    ],
)
def test_tasks_that_cannot_be_done_are_refused(api, spider, tasks, words):
    with pytest.raises(InvalidError, match=words):
        api.submit(spider, tasks=tasks)
