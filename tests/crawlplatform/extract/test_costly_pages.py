"""A page either counts as large, and is read under limits, or is cheap. A cut is never silent."""

import gzip

import pytest

from crawlplatform.extract import navigation
from crawlplatform.extract.block_detection import PageProblem, detect_problem
from crawlplatform.extract.navigation import read_navigation
from crawlplatform.extract.page import describe_page
from crawlplatform.extract.product import combine
from crawlplatform.extract.sitemap import is_large_sitemap, read_sitemap
from crawlplatform.extract.size import is_large
from crawlplatform.extract.title import title_of
from crawlplatform.extract.urls import MAX_BASE_LENGTH
from tests.support import hostile_pages
from tests.support.hostile_pages import MB

URL, HTML = "https://example.com/", "text/html; charset=utf-8"
SHELL = b'<div id="app"></div><script>start()</script>'
ATTRIBUTES = hostile_pages.many_attributes(MB // 4).body


def test_a_page_is_large_by_its_bytes_or_by_its_tags():
    assert is_large(hostile_pages.prose(2 * MB).body)
    assert is_large(hostile_pages.table(MB // 4).body)
    assert not is_large(hostile_pages.prose(MB // 2).body)


def test_a_sitemap_is_large_by_what_it_expands_to_or_by_its_lines():
    assert is_large_sitemap(gzip.compress(gzip.compress(b" " * 2 * MB)))
    assert is_large_sitemap(b"/a\n" * 50_000)
    assert not is_large_sitemap(gzip.compress(b"/a\n" * 5000))


@pytest.mark.parametrize("filler", [b"<br>" * 30_000, ATTRIBUTES.encode()], ids=["tags", "names"])
def test_a_page_whose_tree_would_be_costly_is_taken_for_a_real_one(filler):
    assert detect_problem(200, SHELL + filler) is None


def test_an_application_with_a_long_inline_script_still_needs_javascript():
    body = SHELL + b"<script>" + b"if(a<b)c();" * 90_000 + b"</script>"

    assert detect_problem(200, body) is PageProblem.NEEDS_JAVASCRIPT


@pytest.mark.parametrize("filler", ["<div>" * 7000, ATTRIBUTES], ids=["nesting", "names"])
def test_what_follows_a_part_that_no_tree_could_hold_is_described(filler):
    late = "<svg><title>No</title></svg><title> A &amp;\n B </title><img src=a.png>"
    body = filler.replace("<title>hostile</title>", "") + late

    assert title_of(body) == "A & B"
    assert describe_page(URL, HTML, body.encode())["images"] == [f"{URL}a.png"]


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("<p>A page", ""),
        ("<br>" * 6000, "tags = 5000"),
        ("x" * MB, f"bytes = {MB // 2}"),
        ("<div>" * 3000, "nested elements = 2048"),
        (ATTRIBUTES, "attributes in a tag = 15000"),
    ],
    ids=lambda value: value[:10],
)
def test_the_limit_that_cuts_a_product_page_is_named(monkeypatch, body, limit):
    monkeypatch.setattr(combine, "MAX_TAGS", 5000)
    monkeypatch.setattr(combine, "MAX_BYTES", MB // 2)

    assert combine.read_product(URL, HTML, body.encode())[1] == limit


def test_only_distinct_links_count_toward_the_limit(monkeypatch):
    monkeypatch.setattr(navigation, "MAX_LINKS", 3)

    def links_in(body):
        found = read_navigation(URL, body.encode(), "utf-8", {})
        return found.links, found.limit

    assert links_in(hostile_pages.many_links(3).body * 2) == (["/0", "/1", "/2"], "")
    assert links_in(hostile_pages.many_links(4).body) == (["/0", "/1", "/2"], "links on a page = 3")


def test_a_long_base_is_not_copied_for_every_link():
    base = f"{URL}{'x' * 20_000}/"
    page = f'<base href="{base}">{hostile_pages.many_links(5000, prefix="").body}'
    listing = f'<urlset xml:base="{base}"><url><loc>?a</loc></url></urlset>'

    found = read_navigation(URL, page.encode(), "utf-8", {})

    assert (len(found.base), found.limit) == (
        MAX_BASE_LENGTH,
        "characters in a page's links = 33554432",
    )
    assert len(read_sitemap(URL, listing.encode()).pages[0]) == MAX_BASE_LENGTH + 2
