"""Crawling a site again: only what has changed is fetched, stored and reported."""

import gzip
import secrets
import shlex
import shutil
import zlib
from collections import Counter
from contextlib import ExitStack, closing

import pytest
from warcio.archiveiterator import ArchiveIterator

from tests.support.cluster import ROOT, Cluster, run
from tests.support.documentation import Documentation
from tests.support.sites import Reply, Site, page, redirect

pytestmark = [pytest.mark.servers, pytest.mark.long]

EDITED = ["/tutorial/classes.html", "/tutorial/errors.html", "/tutorial/index.html"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_REDIS_URL=redis.url) as cluster:
        yield cluster.with_node_and_projects()


class Schedule:
    """A schedule that runs only when the test says so."""

    def __init__(self, api, spider, **spec):
        self.api, self.name = api, f"s-{secrets.token_hex(4)}"
        project = "crawlplatform" if spider == "site" else "testbed"
        spec |= {"project": project, "spider": spider, "cron": "@yearly", "retries": 0}
        api.call("PUT", f"/api/schedules/{self.name}", spec)

    def run(self):
        job = self.api.wait(self.api.call("POST", f"/api/schedules/{self.name}/run")["id"])
        assert job["state"] == "succeeded", job["message"]
        return job

    def changes(self):
        found = self.api.lines(f"/api/schedules/{self.name}/changes")
        return sorted((each["change"], each["key"]) for each in found)

    def latest(self):
        return self.api.lines("/api/latest", schedules=self.name)


def files_of(cluster, job):
    return list((cluster.folder / "archive").glob(f"*{job['id']}/*"))


def record_types(cluster, job):
    types = Counter()
    for path in filter(lambda path: path.name.endswith(".warc.gz"), files_of(cluster, job)):
        with path.open("rb") as file:
            pages = (r for r in ArchiveIterator(file) if r.http_headers.get_statuscode() == "200")
            types.update(record.rec_type for record in pages)
    return types


def in_order(items):
    return sorted((each | {"depth": 0} for each in items), key=str)


@pytest.mark.parametrize(
    ("spider", "args"), [("site", {"include": "/tutorial/*", "extract": "text"}), ("chapters", {})]
)
def test_a_second_crawl_of_real_documentation_fetches_and_reports_only_the_edits(
    cluster, api, spider, args, tmp_path
):
    with Documentation("tutorial") as docs:
        spec = {"args": {"url": f"{docs.url}/tutorial/index.html", **args}, "key": "url"}
        schedule = Schedule(api, spider, **spec, incremental=True, workers=2)
        docs.file("/tutorial/old.html").write_text("<title>Old</title><h1>Old</h1>")
        docs.add_after_heading(EDITED[2], link := '<p><a href="old.html">Old</a></p>')
        first = schedule.run()
        docs.take_downloads()
        for path in EDITED[:2]:
            docs.add_after_heading(path, "<p>This paragraph is about pelicans.</p>")
        docs.file("/tutorial/old.html").rename(docs.file("/tutorial/new.html"))
        index = docs.file(EDITED[2])
        index.write_text(index.read_text().replace(link, '<p><a href="new.html">Newer</a></p>'))

        second = schedule.run()

        downloads = docs.take_downloads()  # a CrawlSpider fetches its start page twice
        assert set(downloads) == {*EDITED, "/tutorial/new.html"}
        assert schedule.changes() == [
            *(("changed", docs.url + path) for path in EDITED),
            ("gone", f"{docs.url}/tutorial/old.html"),
            ("new", f"{docs.url}/tutorial/new.html"),
        ]
        assert second["complete"]
        assert f"It saved downloading {first['items'] - 4} unchanged pages" in second["message"]
        assert record_types(cluster, second)["response"] == len(downloads)
        items = in_order(api.items(second["id"]))
        assert items == in_order(api.items(Schedule(api, spider, **spec).run()["id"]))
    assert in_order(api.items(api.replay(second["id"])["id"])) == items
    if spider == "site":
        assert (
            "{+This paragraph is about pelicans. ¶ +}"
            in cluster.crawlctl("changes", second["id"]).stdout
        )
        assert (
            b"<ins>This paragraph is about pelicans."
            in api.send("GET", f"/jobs/{second['id']}?tab=changes").data
        )
        pulled = cluster.crawlctl("pull", second["id"], "-o", tmp_path / "pulled").stdout
        command = shlex.split(pulled.splitlines()[1])
        local = run(*command, "-O", tmp_path / "items.jsonl", cwd=ROOT)
        assert len((tmp_path / "items.jsonl").read_text().splitlines()) == len(items), local.stderr


def chapters(site, count=3):
    paths = [f"/tutorial/{number}.html" for number in range(count)]
    site.pages = {"/": page("home", *paths), **{path: page("first") for path in paths}}
    site.etag_of = zlib.crc32
    return {"args": {"url": f"{site.url}/"}, "key": "url", "incremental": True}


def test_validators_that_lie_are_caught_by_a_full_fetch_and_no_longer_trusted(api, site):
    schedule = Schedule(api, "chapters", **chapters(site), settings={"CRAWL_FULL_FETCH_EVERY": 2})
    site.etag_of = lambda body: "always the same"
    schedule.run()
    site.pages["/tutorial/1.html"] = page("second")

    deceived, corrected = schedule.run(), schedule.run()
    site.not_modified.clear()
    schedule.run()

    assert [api.titles(job["id"]).count("second") for job in (deceived, corrected)] == [0, 1]
    assert "1 page had changed without a new ETag" in corrected["message"]
    assert site.not_modified == []


def test_a_304_stands_for_the_last_response_and_not_the_first_with_its_body(api, site):
    schedule = Schedule(api, "chapters", **chapters(site), checks={"compare": False})
    site.pages["/tutorial/0.html"].status = 404
    schedule.run()
    site.pages["/tutorial/0.html"].status = 200

    assert [schedule.run()["items"] for _ in range(2)] == [3, 3]
    assert "/tutorial/0.html" in site.not_modified


def test_a_body_that_a_middleware_rewrites_is_never_given_to_it_again(api, site):
    schedule = Schedule(api, "signed_chapters", **chapters(site))

    assert [api.titles(schedule.run()["id"]) for _ in range(2)] == [["first!"] * 3] * 2


def test_a_redirect_and_an_old_encoding_survive_a_304_and_a_lost_body_is_fetched(
    cluster, api, site
):
    schedule = Schedule(api, "chapters", **chapters(site, 2))
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/html; charset=koi8-r"}
    site.pages["/moved"] = Reply(gzip.compress("<title>да</title>".encode("koi8-r")), 200, headers)
    site.pages["/tutorial/0.html"] = redirect("/moved")
    first, second = schedule.run(), schedule.run()
    assert "/moved" in site.not_modified
    shutil.rmtree(files_of(cluster, first)[0].parent)

    third = schedule.run()

    assert [api.titles(job["id"]) for job in (second, third)] == [["first", "да"]] * 2
    assert third["complete"]


def test_any_schedule_with_an_archive_stores_a_body_once(cluster, api, site):
    schedule = Schedule(api, "chapters", **chapters(site) | {"incremental": False}, archive=True)

    first, second = schedule.run(), schedule.run()

    assert site.not_modified == []
    assert record_types(cluster, second) == {"revisit": 4}
    assert api.pages(second["id"]).items() < api.pages(first["id"]).items()


def test_failing_sites_keep_their_items_and_are_listed_while_others_report_changes(cluster, api):
    with ExitStack() as stack:
        sites = [stack.enter_context(closing(Site(f"127.0.3.{n}"))) for n in range(1, 6)]
        for each in sites:
            each.fill(6)
            each.pages["/"] = page("home", *each.pages)
        schedule = Schedule(api, "site", tasks=[f"{each.url}/" for each in sites], key="url")
        first = schedule.run()
        vanished, parked, edited, *_ = sites
        vanished.pages, parked.pages = {}, {"/": page("This domain is for sale")}
        edited.pages["/"] = page("home", *(f"/{number}" for number in range(5)))

        second = schedule.run()

    assert (second["tasks"]["failed"], second["complete"]) == (2, False)
    assert schedule.changes() == [("gone", f"{edited.url}/5")]
    ages = Counter(item["_as_of"] for item in schedule.latest())
    assert ages == {first["as_of"]: 14, second["as_of"]: 20}
    listed = cluster.crawlctl("schedules", "failing", schedule.name).stdout
    assert b"2 failing tasks" in api.send("GET", f"/schedules/{schedule.name}").data
    assert "answers 404 or 410 at its start URL" in listed
    assert "its pages fell from 7 at its last good visit to 1" in listed


def test_jobs_under_revisit_take_their_share_and_the_latest_items_have_every_task(api, site):
    site.fill(6)
    tasks = [f"{site.url}/{number}" for number in range(6)]
    schedule = Schedule(
        api, "site", tasks=tasks, archive=True, revisit={"share": 0.5, "max_age": "800d"}
    )

    jobs = [schedule.run() for _ in range(3)]

    assert [job["tasks"]["succeeded"] for job in jobs] == [3, 3, 3]
    assert sorted(item["url"] for item in schedule.latest()) == tasks
    assert api.titles(api.replay(jobs[1]["id"])["id"]) == ["3", "4", "5"]
