"""A page that hangs the browser fails by itself, with its cause, while other pages are fetched."""

import base64
import gzip
import hashlib
import json
from contextlib import ExitStack, closing

import pytest

from scheduler.local.eggs import built_in_egg
from tests.support.cluster import Cluster, browser_parts
from tests.support.hanging_pages import USABLE, HangingSite
from tests.support.sites import Reply, scripted
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

SCRIPT = "the page's script ran for over 1 CPU seconds without a pause"
MEMORY = "the page used over 200MB of memory"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_ALLOW_NETWORKS="127.0.0.0/8") as cluster:
        cluster.add_node("a")
        cluster.api.deploy("crawlplatform", built_in_egg())
        yield cluster


@pytest.fixture
def new_site():
    """Return a function that starts a site on a domain of its own."""
    hosts = (f"127.0.2.{number}" for number in range(1, 255))
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(HangingSite(next(hosts))))


def submit(api, urls, **settings):
    settings = {"DOWNLOAD_TIMEOUT": 600, "RETRY_TIMES": 0} | settings
    spec = {"engine": "browser", "tasks": list(urls), "settings": settings, "memory": "3GB"}
    return api.submit("page", project="crawlplatform", **spec)


def first_results(api, job_id):
    """Return each task's error after its first try, or "" if it succeeded. Then cancel the job."""
    results = {}

    def all_were_tried():
        tasks = api.all(f"/api/jobs/{job_id}/tasks")
        for task in tasks:
            if task["error"] or task["state"] == "succeeded":
                results.setdefault(task["key"].rpartition("/")[2], task["error"] or "")
        return len(results) == len(tasks)

    until(all_were_tried, "a try of each task", seconds=240, pause=0.2)
    if not api.job(job_id)["finished_at"]:
        api.send("POST", f"/api/jobs/{job_id}/cancel")
    assert len(api.wait(job_id)["attempts"]) == 1
    return results


@pytest.mark.parametrize(
    ("causes", "settings"),
    [
        (
            {
                "loop-before-load": SCRIPT,
                "loop-after-load": SCRIPT,
                "endless-logging": SCRIPT,
                "endless-dialogs": "over 100 dialogs from one page",
                "endless-reloads": "over 20 page loads from one page",
            },
            {"CRAWL_BROWSER_SCRIPT_SECONDS": 1},
        ),
        (
            dict.fromkeys(["growing-heap", "growing-buffers", "growing-dom"], MEMORY),
            {"CRAWL_BROWSER_PAGE_MB": 200, "CRAWL_BROWSER_PAGES": 32},
        ),
        (
            {
                "huge-html": "larger than the limit of 16MB",
                "huge-script": "over 32MB of scripts and styles, for the page's request to",
            },
            {"CRAWL_BROWSER_PAGE_MB": 1024},
        ),
        (
            {"growing-database": "with only this page open, the browser was replaced"},
            {"CRAWL_BROWSER_PAGE_MB": 200},
        ),
    ],
    ids=["time", "memory", "size", "whole browser"],
)
def test_each_page_fails_with_its_own_cause(api, new_site, causes, settings):
    job_id = submit(api, (f"{new_site().url}/{name}" for name in [*causes, "good"]), **settings)

    results = first_results(api, job_id)

    assert results.pop("good") == ""
    assert {name: each for name, each in results.items() if causes[name] not in each} == {}
    assert ("Replacing the browser" in api.log(job_id)) == ("growing-database" in causes)


def test_a_timeout_names_the_request_that_never_ended(api, new_site):
    site = new_site()
    job_id = submit(api, [f"{site.url}/unanswered-script"], DOWNLOAD_TIMEOUT=3)

    def errors():
        return json.dumps(api.all(f"/api/jobs/{job_id}/tasks"))

    until(lambda: f"Its request to {site.url}/unanswered had not finished" in errors(), "the cause")
    first_results(api, job_id)


def test_a_page_that_has_its_content_is_used_whatever_else_it_does(api, new_site):
    sites = {name: new_site() for name in USABLE}

    job = api.wait(submit(api, (f"{site.url}/{name}" for name, site in sites.items())), seconds=240)

    assert api.titles(job["id"]) == ["shown"] * len(USABLE)
    assert "Replacing the browser" not in api.log(job["id"])
    assert sites["endless-popups"].paths() == ["/robots.txt", "/endless-popups"]


def test_a_good_page_is_fetched_while_hanging_pages_are_open(api, new_site):
    hanging, good = [new_site(), new_site()], new_site()
    # Its robots.txt keeps the good page back until the others have taken the browser's places.
    good.pages["/robots.txt"] = lambda: good.opened.wait() and Reply()
    urls = [f"{hanging[0].url}/unanswered-script", f"{hanging[1].url}/loop-before-load"]
    settings = {"CRAWL_BROWSER_PAGES": 2, "CRAWL_BROWSER_SCRIPT_SECONDS": 0}
    job_id = submit(api, [*urls, f"{good.url}/good"], **settings)
    until(lambda: all(len(site.hits) > 1 for site in hanging), "the hanging pages")

    good.opened.set()

    assert api.wait(job_id, lambda job: job["items"])["tasks"]["running"] == 2
    api.send("POST", f"/api/jobs/{job_id}/cancel")
    api.wait(job_id)


def test_a_script_that_is_read_in_parts_reaches_the_page_byte_for_byte(api, new_site):
    site, code = new_site(), f'/*{"é" * 2**21}*/ document.title = "café"'.encode("latin-1")
    digest = base64.b64encode(hashlib.sha256(code).digest()).decode()
    headers = {"Content-Type": "text/javascript; charset=latin1", "Content-Encoding": "gzip"}
    site.pages["/code"] = Reply(gzip.compress(code), headers=headers)
    site.pages["/"] = Reply(f'<script src="/code" integrity="sha256-{digest}"></script><p>Text')

    job = api.wait(submit(api, [f"{site.url}/"]))

    assert api.titles(job["id"]) == ["café"]


def test_our_flag_disables_every_feature_that_playwrights_does(cluster, api, new_site):
    site, commands = new_site(), []

    def page():
        commands.extend(each.cmdline() for each in browser_parts(cluster.owner)["chromium"])
        return scripted('show("shown")')

    site.pages["/"] = page
    api.wait(submit(api, [f"{site.url}/"]))

    flags = [each for each in " ".join(commands[0]).split() if "--disable-features=" in each]
    theirs, ours = (set(each.partition("=")[2].split(",")) for each in flags[-2:])
    assert theirs - ours == set()
