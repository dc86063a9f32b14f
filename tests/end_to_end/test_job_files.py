"""The files that jobs write: what is listed, what is stored, and how it is downloaded."""

import base64
import io
import os
import signal
import threading
import zipfile
from urllib.parse import quote

import pytest

from crawlplatform.errors import ConflictError, NotFoundError
from crawlplatform.protocol import BUNDLE_PART_BYTES
from tests.support.cluster import Cluster
from tests.support.dashboard_client import DashboardClient, logged_in
from tests.support.sites import Reply, page
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

LARGE = bytes(range(251)) * (BUNDLE_PART_BYTES // 200)  # it needs two parts
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def start_cluster(folder, **env):
    with Cluster(folder, **env) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("workshop")
        yield cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    yield from start_cluster(tmp_path_factory.mktemp("cluster"), CRAWL_MAX_FILES_SIZE="8MB")


@pytest.fixture
def on_s3(tmp_path, minio, redis):
    yield from start_cluster(
        tmp_path, CRAWL_ARCHIVE_URL=minio.new_bucket(), CRAWL_REDIS_URL=redis.url
    )


@pytest.fixture
def without_archive(tmp_path):
    yield from start_cluster(tmp_path, CRAWL_ARCHIVE_URL="")


@pytest.fixture
def forgetful(tmp_path):
    yield from start_cluster(tmp_path, CRAWL_KEEP_ARCHIVES="5s")


def submit(api, spider, url, args=(), **spec):
    return api.submit(spider, project="workshop", args={"url": url, **dict(args)}, **spec)


def download(api, job_id, name):
    return api.send("GET", f"/api/jobs/{job_id}/files/{quote(name)}")


def files_of(api, job_id):
    """Return each file's content or, if the archive lacks it, its problem."""
    return {
        each["name"]: each["problem"] or download(api, job_id, each["name"]).data
        for each in api.all(f"/api/jobs/{job_id}/files", limit=1000)
    }


def test_downloads_and_feeds_are_listed_and_can_be_fetched_every_way(cluster, api, site, tmp_path):
    hostile = '<b>"é#%.html'
    site.pages = {
        "/": page("home", "/large.pdf", f"/a.pdf?{quote(hostile)}"),
        "/large.pdf": Reply(LARGE),
        f"/a.pdf?{quote(hostile)}": Reply("<script>alert(1)</script>"),
    }
    expected = {
        "out/titles.csv": b"title\r\nhome\r\n",
        "store/%3Cb%3E%22é#%.html": b"<script>alert(1)</script>",
        "store/large.pdf": LARGE,
    }

    job = api.wait(submit(api, "downloads", site.url))

    assert (job["complete"], job["files"], job["message"]) == (True, 3, "1 item from 3 pages.")
    assert files_of(api, job["id"]) == expected
    assert job["stats"]["feedexport/success_count/FileFeedStorage"] == 1
    assert (cluster.folder / "node-1/work/workshop/store/large.pdf").read_bytes() == LARGE
    with zipfile.ZipFile(io.BytesIO(api.send("GET", f"/api/jobs/{job['id']}/files.zip").data)) as z:
        assert {name: z.read(name) for name in z.namelist()} == expected

    saved = cluster.crawlctl("files", job["id"], "*.html", "out/titles.csv", "-o", tmp_path)
    assert saved.stdout == f"Saved 2 files (38B) in {tmp_path}.\n"
    assert (tmp_path / "store/%3Cb%3E%22é#%.html").read_bytes() == b"<script>alert(1)</script>"

    link = f"/jobs/{job['id']}/files/store/%253Cb%253E%2522%C3%A9%23%25.html"
    dashboard = logged_in(cluster.urls[0], api.new_token("read"))
    assert f'href="{link}"' in dashboard.read(f"/jobs/{job['id']}?tab=files")
    assert "file_status_count/downloaded" in dashboard.read(f"/jobs/{job['id']}?tab=stats")
    assert DashboardClient(cluster.urls[0]).get(link).status == 303
    for reply in (dashboard.get(link), api.send("GET", f"/api{link}")):
        assert reply.data == b"<script>alert(1)</script>"
        assert reply.headers["Content-Type"] == "application/octet-stream"
        assert reply.headers["Content-Disposition"].startswith('attachment; filename="%253Cb')
    with pytest.raises(NotFoundError):
        api.send("GET", f"/api/jobs/{job['id']}/files/..%2F..%2Fcrawl.db")


def test_a_file_that_is_up_to_date_belongs_to_the_later_job_too(cluster, api, site):
    site.pages = {"/": page("first", "/old.pdf"), "/old.pdf": Reply("old")}
    api.wait(submit(api, "downloads", site.url))
    site.pages["/"] = page("second", "/old.pdf")

    job = api.wait(submit(api, "downloads", site.url))

    assert site.paths().count("/old.pdf") == 1
    assert files_of(api, job["id"]) == {
        "out/titles.csv": b"title\r\nsecond\r\n",
        "store/old.pdf": b"old",
    }
    on_node = (cluster.folder / "node-1/work/workshop/out/titles.csv").read_text()
    assert on_node.endswith("title\nfirst\ntitle\nsecond\n")


def test_images_and_their_thumbnails_are_kept_whether_new_or_up_to_date(api, site):
    site.pages = {"/": page("home", "/a.png"), "/a.png": Reply(PNG)}

    first, second = (api.wait(submit(api, "images", site.url))["id"] for _ in range(2))

    [image] = api.items(second)[0]["images"]
    assert image["status"] == "uptodate"
    thumbnail = image["path"].replace("full/", "thumbs/small/")
    assert files_of(api, first).keys() == {f"pictures/{image['path']}", f"pictures/{thumbnail}"}
    assert files_of(api, second) == files_of(api, first)


def test_jobs_that_write_the_same_paths_at_once_get_only_their_own_content(api, site):
    both = threading.Barrier(2)
    for name in "ab":
        site.pages[f"/{name}"] = page(name, f"/{name}.pdf?same.pdf")
        site.pages[f"/{name}.pdf?same.pdf"] = lambda name=name: (both.wait(), Reply(name))[1]

    jobs = {name: submit(api, "downloads", f"{site.url}/{name}") for name in "ab"}

    for name, job_id in jobs.items():
        assert files_of(api, api.wait(job_id)["id"]) == {
            "out/titles.csv": f"title\r\n{name}\r\n".encode(),
            "store/same.pdf": name.encode(),
        }


def test_a_site_cannot_name_a_file_of_the_node(cluster, api, site):
    (cluster.folder / "node-1/private.txt").write_text("the node's own")
    site.pages["/"] = page("home", "/a.pdf?../../../private.txt")

    job = api.wait(submit(api, "downloads", site.url))

    assert api.items(job["id"])[0]["files"][0]["status"] == "uptodate"
    assert "private" in files_of(api, job["id"])["store/.%2E/.%2E/.%2E/private.txt"]


def test_the_projects_own_writes_are_kept_but_not_its_state_or_secrets(api, site):
    api.call("PUT", "/api/projects/workshop/secrets/WORKSHOP_PASSWORD", {"value": "hunter2"})
    site.pages = {"/1": page("one"), "/2": page("two")}
    api.wait(submit(api, "writes", f"{site.url}/1"))

    job = api.wait(submit(api, "writes", f"{site.url}/2", secrets=["WORKSHOP_PASSWORD"]))

    private = "the name or the content may be private"
    assert files_of(api, job["id"]) == {
        "cookies.json": private,
        "debug.txt": private,
        "history.txt": b"two\n",
        "renamed.txt": b"two",
        "report.txt": b"two",
    }
    assert job["message"].endswith(f"2 files stayed on the node: {private}.")
    assert api.items(job["id"])[0]["runs"] >= 2
    assert api.wait(submit(api, "keeps_nothing", f"{site.url}/1"))["files"] == 0


def test_a_file_that_two_jobs_wrote_with_open_at_once_goes_to_neither(cluster, api, site):
    both = threading.Barrier(2)
    site.pages = {f"/{n}": lambda n=n: (both.wait(), page(n))[1] for n in "ab"}

    jobs = [submit(api, "writes", f"{site.url}/{name}") for name in "ab"]

    for job_id in jobs:
        assert "another attempt wrote" in files_of(api, api.wait(job_id)["id"])["report.txt"]
    site.pages["/c"] = page("c")
    assert (
        files_of(api, api.wait(submit(api, "writes", f"{site.url}/c"))["id"])["report.txt"] == b"c"
    )
    assert not list((cluster.folder / "node-1/work/workshop/.crawl-writes").iterdir())


def test_past_the_limit_the_job_says_which_files_stayed_on_the_node(cluster, api, site, tmp_path):
    site.pages = {
        "/": page("home", "/x.pdf", "/y.pdf"),
        "/x.pdf": Reply(LARGE),
        "/y.pdf": Reply(LARGE),
    }

    job = api.wait(submit(api, "downloads", site.url))

    assert job["complete"]
    assert "1 file stayed on the node: the job is over its limit of 8MB" in job["message"]
    [left] = [each for each in api.all(f"/api/jobs/{job['id']}/files") if each["problem"]]
    with pytest.raises(ConflictError, match="is only on node-1"):
        download(api, job["id"], left["name"])
    saved = cluster.crawlctl("files", job["id"], "-o", tmp_path)
    assert (saved.returncode, saved.stdout[:13]) == (1, "Saved 2 files")
    assert left["name"] in saved.stderr


def test_without_an_archive_the_files_are_listed_and_the_job_says_so(without_archive, site):
    api, site.pages = without_archive.api, {"/": page("home", "/a.pdf"), "/a.pdf": Reply("abc")}

    job = api.wait(submit(api, "downloads", site.url))

    assert job["complete"]
    assert "2 files stayed on the node: the cluster has no archive" in job["message"]
    assert [each["size"] for each in api.all(f"/api/jobs/{job['id']}/files")] == [13, 3]


def test_an_archive_that_is_down_holds_up_no_item_and_is_tried_again(cluster, api, site):
    archive, away = cluster.folder / "archive", cluster.folder / "away"
    site.chain(3, gate_at=1)
    site.pages |= {"/0": page("0", "/1", "/late.pdf"), "/late.pdf": Reply("late")}
    archive.rename(away)
    try:
        job_id = submit(api, "downloads", f"{site.url}/0")
        api.running(job_id, items=1)
        assert "has not finished" in files_of(api, job_id)["store/late.pdf"]
    finally:
        away.rename(archive)
    site.opened.set()

    assert api.wait(job_id)["message"] == "3 items from 4 pages."
    assert files_of(api, job_id)["store/late.pdf"] == b"late"


def test_on_s3_a_killed_worker_loses_no_download_and_its_feed_is_accounted_for(on_s3, site):
    api = on_s3.api
    site.chain(4, gate_at=2)
    site.pages |= {
        "/1": page("1", "/2", "/before.pdf"),
        "/3": page("3", "/after.pdf"),
        "/before.pdf": Reply(LARGE),
        "/after.pdf": Reply("after"),
    }
    job_id = submit(api, "downloads", f"{site.url}/0", resume=True, retries=1)
    attempt = api.running(job_id, items=2)
    api.wait(job_id, lambda job: job["stats"].get("item_scraped_count") == 2)

    os.kill(attempt["pid"], signal.SIGKILL)
    site.opened.set()

    job, files = api.wait(job_id), files_of(api, job_id)
    assert (files["store/before.pdf"], files["store/after.pdf"]) == (LARGE, b"after")
    assert files["attempt-2/out/titles.csv"].endswith(b"2\r\n3\r\n")
    assert "1 file stayed on the node: the attempt has not finished writing" in job["message"]
    assert job["stats"]["item_scraped_count"] >= 4


def test_files_expire_with_the_archive(forgetful, site):
    api, site.pages = forgetful.api, {"/": page("home")}
    job_id = api.wait(submit(api, "downloads", site.url))["id"]
    assert list((forgetful.folder / "archive").glob(f"*{job_id}/*"))

    until(lambda: not api.job(job_id)["files"], "the files to expire")

    assert api.job(job_id)["message"].endswith("Its files have expired.")
    assert not list((forgetful.folder / "archive").glob(f"*{job_id}"))
