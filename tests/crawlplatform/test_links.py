from types import SimpleNamespace

from hypothesis import example, given, settings
from hypothesis import strategies as st
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, TextResponse
from scrapy.linkextractors import LinkExtractor
from w3lib.url import canonicalize_url

from crawlplatform import Task, links, new_links
from crawlplatform.extract.title import title_of

PIECES = [
    *(
        "a",
        "b",
        "/",
        "//",
        "../",
        "./",
        "?",
        "#",
        ";",
        ":",
        " ",
        "\t",
        "\n",
        "\\",
        "[",
        "@",
        "%",
        "%2F",
    ),
    *(
        "x=1",
        "&",
        "&amp;",
        "&copy",
        "é",
        "€",
        "日",
        ".html",
        ".PDF",
        ".tar.gz",
        "a.com",
        "B.com:80",
    ),
    *("http:", "http://", "https://", "HTTP://", "ftp://", "mailto:", "javascript:", "file:///"),
]
ANCHORS = [
    '<a href="{}">text</a>',
    "<A class=x HREF='{}'>",
    '<map><area href="{}"></map>',
    '<a href="{}" href="/second"/>',
    '<table><a href="{}"><tr><td></table>',
    '<svg><a href="{}"></a></svg>',
    '<noscript><a href="{}"></a></noscript>',
    '<!-- <a href="{}"> -->',
    "<script>\"<a href='{}'>\"</script>",
    '<textarea><a href="{}"></textarea>',
    '<link href="{}"><a name=top>',
    '<base href="{}">',
]
PLACES = ["/", "/a", "/a/", "/a/b", "/a/b?x=1", "/a/c;p", "/b//c", "/b/../a"]
hrefs = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@st.composite
def crawls(draw):
    """Pages that share their links' texts, at addresses where those lead to different places."""
    tags = st.builds(
        str.format,
        st.sampled_from(ANCHORS),
        st.sampled_from(draw(st.lists(hrefs, min_size=1, max_size=4))),
    )
    pages = st.builds(
        page,
        st.lists(tags, max_size=6).map("".join),
        st.builds(
            "{}://a.com{}".format, st.sampled_from(["http", "https"]), st.sampled_from(PLACES)
        ),
        st.sampled_from(["utf-8", "cp1252", "shift_jis"]),
    )
    return draw(st.lists(pages, min_size=1, max_size=5))


def page(html, url="http://a.com/", encoding="utf-8", **meta):
    body = f"<html><body>{html}".encode(encoding, "xmlcharrefreplace")
    return HtmlResponse(url, body=body, encoding=encoding, request=Request(url, meta=meta))


def spider(**settings):
    return SimpleNamespace(crawler=Crawler(Spider, settings))


SPIDER = spider()


@settings(max_examples=500)
@given(crawls())
@example([page('<a href="b"><a href="?x"><a href="">', f"http://a.com{at}") for at in PLACES])
def test_after_each_page_the_links_so_far_equal_scrapys(pages):
    links.forget_links(SPIDER.crawler)
    ours, theirs = set(), set()

    for response in pages:
        ours.update(map(canonicalize_url, new_links(SPIDER, response)))
        theirs.update(
            canonicalize_url(each.url) for each in LinkExtractor().extract_links(response)
        )

        assert ours == theirs


def test_a_link_is_given_once_however_it_is_written():
    crawl = spider()

    first = list(new_links(crawl, page('<a href="/p#top"><a href="p"><a href="/q">')))
    second = list(
        new_links(crawl, page('<a href="http://a.com/p"><a href="/r">', "http://a.com/q"))
    )

    assert (first, second) == (["http://a.com/p", "http://a.com/q"], ["http://a.com/r"])
    assert list(new_links(crawl, TextResponse("http://a.com/", body=b'<a href="/s">'))) == []


def test_a_link_is_given_again_for_another_site_or_task_or_if_it_was_too_deep():
    crawl, html = spider(DEPTH_LIMIT=2), '<a href="http://b.com/">'
    pages = [
        page(html, depth=2),
        page(html, depth=1),
        page(html, "http://b.com/about"),
        page(html, crawl_task=Task("one")),
        page(html, crawl_task=Task("one")),
        page(html),
    ]

    assert [len(list(new_links(crawl, each))) for each in pages] == [1, 1, 1, 1, 1, 0]


def test_only_the_latest_links_are_remembered(monkeypatch):
    monkeypatch.setattr(links, "GENERATION_SIZE", 10)
    seen = links.SeenLinks()

    menu_is_new = [seen.is_new(str(number)) and seen.is_new("menu") for number in range(100)]

    assert (sum(menu_is_new), seen.is_new("99"), seen.is_new("0")) == (1, False, True)


TITLES = [
    "<title>",
    "</title>",
    "</TITLE >",
    "<svg>",
    "</svg>",
    "<!--",
    "-->",
    "<script>",
    "</script>",
]


@given(st.lists(st.sampled_from([*TITLES, " a\n", "é&amp;", "<b>"]), max_size=9).map("".join))
def test_the_title_equals_the_one_from_parsing_the_whole_page(html):
    response = page(html)

    expected = response.xpath("normalize-space((//title[not(ancestor::svg)])[1])").get()

    assert title_of(response.text) == (expected or None)
