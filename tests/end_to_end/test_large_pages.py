"""A costly page holds up no other, and only its own task pays for it."""

import os
import signal
from contextlib import ExitStack, closing, suppress

import pytest

from crawlplatform.errors import ConflictError
from tests.support import hostile_pages
from tests.support.cluster import Cluster
from tests.support.hostile_pages import MB
from tests.support.sites import Site, page, sitemap
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

MEMORY = "600MB"  # one page may take half of it


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    env = {"CRAWL_REDIS_URL": redis.url, "CRAWL_ALLOW_NETWORKS": "127.0.0.0/8"}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        yield cluster.with_node_and_projects()


@pytest.fixture
def serve():
    """Serves a reply as the home page of a new site, and returns its URL."""
    with ExitStack() as stack:

        def serve(reply):
            site = stack.enter_context(closing(Site()))
            site.pages |= {"/": reply, "/last": page("last")}
            return f"{site.url}/"

        yield serve


def tasks_of(api, job):
    return {task["key"]: task for task in api.all(f"/api/jobs/{job['id']}/tasks")}


def reasons_of(job):
    return [each["reason"] for each in job["attempts"]]


def test_huge_pages_are_read_to_their_end_and_a_costly_one_fails_alone(api, serve):
    prose = hostile_pages.prose(30 * MB)
    huge = [serve(reply) for reply in [prose, hostile_pages.compressed(prose)] * 3]
    costly, good = serve(hostile_pages.deep_nesting(12 * MB)), serve(page("good"))

    job = api.finish("site", project="crawlplatform", tasks=[costly, *huge, good], memory=MEMORY)

    tasks = tasks_of(api, job)
    assert (reasons_of(job), job["complete"]) == (["finished"], False)
    assert api.titles(job["id"]) == ["good", *["hostile"] * 6, *["last"] * 6]
    assert "reading the page takes over 300MB of memory" in tasks[costly]["error"]
    assert {task["tries"] for task in tasks.values()} == {1}


def test_a_projects_own_spider_is_refused_only_the_tree_that_would_not_fit(api, serve):
    costly = serve(hostile_pages.table(20 * MB))
    urls = [costly, serve(hostile_pages.prose(5 * MB)), serve(page("good"))]

    parsing = api.submit("titles", tasks=urls, memory=MEMORY)
    measuring = api.submit("titles", tasks=[costly], memory=MEMORY, args={"parse_pages": "no"})

    job = api.wait(parsing)
    assert (reasons_of(job), api.titles(parsing)) == (["finished"], ["good", "hostile"])
    assert "parsing the page takes over 300MB of memory" in tasks_of(api, job)[costly]["error"]
    assert api.wait(measuring)["complete"]


def test_a_product_page_that_is_read_only_in_part_says_so(api, serve):
    url = serve(hostile_pages.huge_attribute(9 * MB))

    crawl = api.submit("site", project="crawlplatform", args={"url": url, "extract": "product"})
    tasks = [{"key": url, "extract": "product"}]
    single = api.submit("page", project="crawlplatform", tasks=tasks)

    for job in map(api.wait, (crawl, single)):
        assert (job["state"], job["complete"]) == ("succeeded", False)
        assert "a product page's bytes = 8388608" in job["message"]


@pytest.mark.parametrize("kind", ["plain", "tasks", "frontier"])
def test_pages_are_fetched_while_a_large_sitemap_is_still_being_queued(api, site, kind):
    """Its last entry is off the site, so the stats show whether the callback got that far."""
    listed = sitemap(*(f"{site.url}/{n}" for n in range(99_000)), "https://elsewhere.example/")
    listed.body += " " * 2 * MB  # past SCRAPER_SLOT_MAX_ACTIVE_SIZE
    site.pages |= {"/": page("home"), "/sitemap.xml": listed}
    as_one = {"args": {"url": site.url}, "resume": kind == "frontier"}
    spec = {"tasks": [site.url]} if kind == "tasks" else as_one
    job_id = api.submit("site", project="crawlplatform", **spec)
    attempt = api.running(job_id)

    until(lambda: "/0" in site.paths())
    os.kill(attempt["pid"], signal.SIGTERM)
    api.wait(job_id, lambda job: job["attempts"][0]["reason"])

    job = api.job(job_id)
    with suppress(ConflictError):  # it has ended already
        api.call("POST", f"/api/jobs/{job_id}/cancel")
    assert job["stats"]["finish_reason"] == "shutdown"
    assert "crawl/cut/off_site" not in job["stats"]
