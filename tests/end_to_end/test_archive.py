"""Recording to a real S3 server, and replaying from it."""

import gzip
import os
import signal

import pytest
import redis as redis_py

from crawlplatform.errors import ConflictError
from scheduler.local.eggs import upload
from tests.support.cluster import Cluster
from tests.support.eggs import project_egg, unzipped, zipped
from tests.support.sites import Reply, page, redirect, scripted
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis, minio):
    servers = {"CRAWL_REDIS_URL": redis.url, "CRAWL_ARCHIVE_URL": minio.new_bucket()}
    with Cluster(tmp_path_factory.mktemp("cluster"), **servers) as cluster:
        cluster.with_node_and_projects("node-1")
        yield cluster


def assert_replay_matches(api, site, job):
    hits, replay = len(site.hits), api.replay(job["id"])

    assert (replay["state"], replay["complete"]) == ("succeeded", True), replay["message"]
    assert sorted(map(str, api.items(replay["id"]))) == sorted(map(str, api.items(job["id"])))
    assert len(site.hits) == hits


def test_redirects_retries_gzip_and_refusals_replay_and_no_secret_is_kept(api, site, minio):
    tries = iter([Reply(status=500), page("flaky")])
    packed = gzip.compress("<title>café</title>".encode("latin-1"))
    site.pages = {
        "/robots.txt": Reply("User-agent: *\nDisallow: /private"),
        "/": page("home", "/old", "/flaky", "/packed", "/private", "/gone", "/a?token=hunter2"),
        "/old": redirect("/new"),
        "/new": Reply("<title>new</title>", headers={"Set-Cookie": "sid=hunter2"}),
        "/flaky": lambda: next(tries),
        "/packed": Reply(
            packed,
            headers={"Content-Encoding": "gzip", "Content-Type": "text/html; charset=latin-1"},
        ),
        "/a?token=hunter2": page("secret"),
    }

    job = api.finish("follow", args={"url": f"{site.url}/"}, archive=True)

    assert api.titles(job["id"]) == ["café", "flaky", "home", "new", "secret"]
    stored = gzip.decompress(api.warc(job["id"]))
    assert stored.count(b"hunter2") == 1  # the link in the page itself
    assert minio.secret not in api.log(job["id"])
    assert_replay_matches(api, site, job)


def test_every_stored_item_has_its_page_after_kills_and_a_paused_domain_replays(api, site):
    truth = site.web(150, seconds=0.05)
    site.pages["/149"] = lambda: site.opened.wait() and page(149)
    job_id = api.submit(
        "follow", args={"url": f"{site.url}/0"}, archive=True, resume=True, retries=2
    )
    os.kill(api.running(job_id, items=20)["pid"], signal.SIGKILL)
    site.opened.set()

    job = api.wait(job_id)

    assert (api.titles(job_id), len(job["attempts"])) == (truth, 2)
    assert {url.rpartition("/")[2] for url in api.pages(job["id"])} == {*truth, "robots.txt"}
    api.call("POST", "/api/domains/127.0.0.1/pause")
    try:
        assert_replay_matches(api, site, job)
    finally:
        api.call("POST", "/api/domains/127.0.0.1/resume")


def test_pages_missing_from_a_killed_jobs_archive_are_counted_and_listed(api, site):
    job_id = api.submit("follow", args={"url": site.chain(5, gate_at=3)}, archive=True)
    os.kill(api.running(job_id, items=3)["pid"], signal.SIGKILL)
    assert api.wait(job_id)["state"] == "failed"

    replay = api.replay(job_id)

    assert (api.titles(replay["id"]), replay["complete"]) == (["0", "1", "2"], False)
    assert "1 request" in replay["message"]
    [missing] = api.all(f"/api/jobs/{replay['id']}/failures")
    assert (missing["url"], missing["cause"]) == (f"{site.url}/3", "not in the archive")
    again = api.call("POST", f"/api/jobs/{replay['id']}/retry")
    assert api.wait(again["id"])["replay_of"] == job_id


def test_tasks_replay_each_with_its_own_responses(api, site):
    site.pages = {"/shared": page("shared"), "/detail": page("detail")}

    job = api.finish(
        "lookup", args={"url": site.url}, tasks=["a", {"key": "b", "n": 1}], archive=True
    )

    assert_replay_matches(api, site, job)


def test_a_scrapy_redis_list_is_replayed_from_the_urls_that_the_job_popped(api, redis, site):
    with redis_py.Redis.from_url(redis.url) as client:
        client.lpush("redis_list:start_urls", site.chain(2))
        job = api.finish("redis_list", archive=True)
        client.lpush("redis_list:start_urls", f"{site.url}/next")

        assert_replay_matches(api, site, job)
        assert client.llen("redis_list:start_urls") == 1


def test_the_rendered_page_and_its_screenshot_are_archived(api, site):
    site.pages["/"] = scripted('show("Rendered")')
    spec = {"project": "crawlplatform", "args": {"url": f"{site.url}/"}, "screenshot": True}

    job = api.finish("site", archive=True, **spec)

    assert b"<h1>Rendered</h1>" in api.pages(job["id"])[f"{site.url}/"]
    assert api.send("GET", api.items(job["id"])[0]["screenshot"]).data.startswith(b"\x89PNG")
    assert_replay_matches(api, site, job)


def test_feeds_are_off_in_a_replay_and_verification_runs_only_safe_pipelines(cluster, api, site):
    site.pages["/"] = page("Emma")
    api.deploy("bookshop")
    spec = {"project": "bookshop", "spider": "books", "args": {"url": f"{site.url}/"}}
    api.call("PUT", "/api/schedules/books", spec | {"archive": True, "cron": "0 0 29 2 *"})
    job = api.wait(api.call("POST", "/api/schedules/books/run")["id"])

    def verify(more_settings):
        files = unzipped(project_egg("bookshop"))
        files["bookshop/settings.py"] += more_settings.encode()
        release = upload(api, "bookshop", "2", zipped(files), candidate=True)["release"]
        [started] = api.call("POST", f"/api/releases/{release}/verify")["results"]
        return api.titles(api.wait(started["job"]["id"])["id"])

    assert api.titles(api.replay(job["id"])["id"]) == ["EMMA"]
    assert verify("") == ["Emma"]
    assert verify("CRAWL_SAFE_PIPELINES = ['bookshop.components.UppercaseTitle']") == ["EMMA"]
    assert [path.name for path in cluster.folder.rglob("books-*.jsonl")] == [
        f"books-{job['id']}.jsonl"
    ]


def test_a_job_without_an_archive_cannot_be_replayed(api, site):
    job = api.finish("follow", args={"url": site.chain(1)})

    with pytest.raises(ConflictError, match="has no archive; set archive = true"):
        api.replay(job["id"])


def test_a_node_without_the_archive_folder_reports_it_and_old_archives_are_deleted(tmp_path, site):
    folder = tmp_path / "archive"
    with Cluster(tmp_path, CRAWL_KEEP_ARCHIVES="1s") as cluster:
        api = cluster.api
        folder.rename(elsewhere := tmp_path / "elsewhere")
        folder.mkdir()
        node = cluster.add_node("node-1")
        api.deploy("testbed")
        job_id = api.submit("follow", args={"url": site.chain(1)}, archive=True)

        until(lambda: "does not share" in api.node("node-1")["archive_problem"])
        assert "does not share with the scheduler" in node.log.read_text()
        assert "a node that can use the archive" in api.job(job_id)["message"]
        folder.rmdir()
        elsewhere.rename(folder)
        assert api.wait(job_id)["state"] == "succeeded"
        until(lambda: not list(folder.glob(f"*{job_id}")))
        assert api.titles(job_id) == ["0"]


def test_a_projects_aws_secrets_do_not_replace_the_nodes_own(minio, site, tmp_path):
    own = {"AWS_ACCESS_KEY_ID": minio.key, "AWS_SECRET_ACCESS_KEY": minio.secret}
    projects = dict.fromkeys([*own, "AWS_SESSION_TOKEN", "AWS_PROFILE"], "the-projects")
    url = minio.new_bucket().replace(f"{minio.key}:{minio.secret}@", "")
    site.fill(1)
    with Cluster(tmp_path, CRAWL_ARCHIVE_URL=url, **own) as cluster:
        api = cluster.api
        cluster.add_node("node-1")
        api.deploy("testbed")
        for name, value in projects.items():
            api.call("PUT", f"/api/projects/testbed/secrets/{name}", {"value": value})
        args = {"url": f"{site.url}/0", "names": ",".join(projects)}

        job = api.finish("reads_variables", args=args, secrets=list(projects), archive=True)

        assert api.items(job["id"]) == [{name: len(value) for name, value in projects.items()}]
        assert_replay_matches(api, site, job)
