"""Chromium and the built-in spiders get the same odd replies, and must read the same pages."""

import json
import random
from contextlib import closing
from urllib.parse import unquote_to_bytes

import pytest
from playwright.sync_api import sync_playwright

from tests.support.cluster import ROOT, clean_environment, run
from tests.support.fetching import UNLIMITED
from tests.support.odd_replies import PAGE, REPLIES, TRUNCATED
from tests.support.raw_site import NOT_FOUND, RawSite, ok
from tests.support.servers import program

pytestmark = [pytest.mark.servers, pytest.mark.long]

# Chromium refuses or garbles these. docs/reference/downloads.md states each difference.
ONLY_WE_READ = {
    *("nul-in-value", "no-line-after-last-chunk", "reset-after-body"),
    *("two-locations", "location-then-empty-one"),
    *("gzip-in-two-members", "deflate-with-wrong-checksum", "gzip-and-unknown-coding"),
    "gzip-named-deflate",
}
LEFT_TO_THE_BROWSER = {"no-chunks-in-http-1.0", "another-protocol"}
SERVER_ERRORS = {"status-999"}

READ_ALL = """names => Promise.all(names.map(async name => {
    try {
        const reply = await fetch(name);
        return (await reply.text()).includes("<h1>the end</h1>") ? reply.url : null;
    } catch {
        return null;
    }
}))"""


@pytest.fixture(scope="module")
def site():
    with closing(RawSite()) as site:
        # Shuffled, or the replies that fail would come in a row and pause the domain.
        names = random.Random(1).sample(sorted(REPLIES), len(REPLIES))
        index = "".join(f'<a href="/{name}">link</a>' for name in names)
        site.replies = {f"/{name}": REPLIES[name] for name in names}
        site.replies |= {"/": ok(index.encode()), "/robots.txt": NOT_FOUND}
        site.replies["/sitemap.xml"], site.default, site.names = NOT_FOUND, ok(PAGE), names
        yield site


@pytest.fixture(scope="module")
def chromium(site):
    """The URL at which each reply ends, if Chromium reads the whole page."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        tab.goto(site.url)
        urls = zip(site.names, tab.evaluate(READ_ALL, site.names), strict=True)
        return {name: url for name, url in urls if url}


def crawl(folder, spider, argument):
    settings = {"CRAWL_ENGINE": "http", "RETRY_TIMES": 0, "CRAWL_DOMAINS": json.dumps(UNLIMITED)}
    done = run(
        *("scrapy", "crawl", spider, "-a", argument, "-O", folder / "items.json"),
        *(f"--set={name}={value}" for name, value in settings.items()),
        env=clean_environment(CRAWL_ALLOW_NETWORKS="127.0.0.1"),
        cwd=ROOT,
    )
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "items.json").read_text())


def expected_urls(site, chromium, *, without=()):
    ours = {name: f"{site.url}/{name}" for name in ONLY_WE_READ} | {
        "two-locations": f"{site.url}/to/second",
        "location-then-empty-one": f"{site.url}/to/filled",
    }
    left_out = {*LEFT_TO_THE_BROWSER, *without}
    return {
        unquote_to_bytes(url) for name, url in (chromium | ours).items() if name not in left_out
    }


def test_the_differences_from_chromium_are_real(chromium):
    assert not chromium.keys() & (ONLY_WE_READ | TRUNCATED.keys())
    assert chromium.keys() >= LEFT_TO_THE_BROWSER | SERVER_ERRORS


def test_page_reads_what_chromium_reads_and_no_part_of_a_page(site, chromium, tmp_path):
    (tasks := tmp_path / "tasks.txt").write_text("".join(f"{site.url}/{n}\n" for n in site.names))

    items = crawl(tmp_path, "page", f"tasks={tasks}")

    assert {unquote_to_bytes(item["url"]) for item in items} == expected_urls(site, chromium)
    assert {(item["title"], item["is_html"]) for item in items} == {("whole", True)}


def test_site_reads_what_chromium_reads_and_no_part_of_a_page(site, chromium, tmp_path):
    items = crawl(tmp_path, "site", f"url={site.url}/")

    pages = {unquote_to_bytes(item["url"]) for item in items if item["url"] != f"{site.url}/"}
    assert pages == expected_urls(site, chromium, without=SERVER_ERRORS)
    assert {item["title"] for item in items[1:] if item["status"] == 200} == {"whole"}
