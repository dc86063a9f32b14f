import gzip
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.utils.sitemap import Sitemap as ScrapySitemap

from crawlplatform.extract import sitemap as module
from crawlplatform.extract.sitemap import Sitemap, read_sitemap, sitemaps_in_robots

HERE = "https://example.com/maps/sitemap.xml"
URL = "https://example.com/?a=1&b=2"
ESCAPED = escape(URL)
XML = f"""<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
<url><loc> {ESCAPED} </loc></url></urlset>"""
FORMS = {
    "xml": XML,
    "gzip": gzip.compress(XML.encode()),
    "gzip twice": gzip.compress(gzip.compress(XML.encode())),
    "gzip in two members": gzip.compress(XML[:50].encode()) + gzip.compress(XML[50:].encode()),
    "utf-16": XML.encode("utf-16"),
    "mark and blank line": f"\ufeff\n {XML}",
    "warning first": f"<br /><b>Warning</b>: headers already sent<br />{XML}<!-- 0.2 s -->",
    "text": f"# Our pages\r\n{URL}\r\n\r\n",
    "prefix": f"<s:urlset xmlns:s='x'><s:url><s:loc>{ESCAPED}</s:loc></s:url></s:urlset>",
    "capitals": f"<URLSET><URL><LOC>{ESCAPED}</LOC></URL></URLSET>",
    "cdata": f"<urlset><url><loc><![CDATA[{URL}]]></loc></url></urlset>",
    "unclosed cdata": f"<urlset><url><loc><![CDATA[{URL}</loc></url></urlset>",
    "half-closed cdata": f"<urlset><url><loc><![CDATA[{URL}]></loc></url></urlset>",
    "root in a comment": f"<!-- not a <sitemapindex> -->{XML}",
    "gzip and a blank line": gzip.compress(XML.encode()) + b"\r\n",
    "no scheme": "<urlset><url><loc>example.com/?a=1&amp;b=2</loc></url></urlset>",
    "bare ampersand": f"<urlset><url><loc>{URL}</loc></url></urlset>",
    "relative": "<urlset><url><loc>../?a=1&#38;b=2</loc></url></urlset>",
    "no loc": f"<urlset><url>{ESCAPED}</url></urlset>",
    "unclosed": f"<urlset><url><loc>{ESCAPED}<lastmod>2020</urlset>",
    "images and comments": f"""<urlset><!-- <url><loc>/old</loc></url> --><url><loc>{ESCAPED}</loc>
        <image:image><image:loc>/a.png</image:loc></image:image></url></urlset>""",
    "rss": f"""<rss><channel><atom:link rel="self" href="/feed"/><item><link>{ESCAPED}</link>
        <description><![CDATA[<link>/quoted</link>]]></description>
        <guid isPermaLink="false">https://example.com/?p=1</guid></item></channel></rss>""",
    "rss with a permalink": f"<rss><channel><item><guid>{ESCAPED}</guid></item></channel></rss>",
    "rss 1.0": f"<rdf:RDF><item><link>{ESCAPED}</link></item></rdf:RDF>",
    "atom": """<feed xml:base="/"><entry><link rel='edit' href='/edit'/>
        <link href="?a=1&amp;b=2"/></entry></feed>""",
}


def read(body):
    return read_sitemap(HERE, body.encode() if isinstance(body, str) else body)


def urlset(*locs):
    return "<urlset>" + "".join(f"<url><loc>{loc}</loc></url>" for loc in locs) + "</urlset>"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_lists_the_same_page(form):
    assert read(FORMS[form]) == Sitemap(pages=[URL])


def test_an_index_and_a_paged_feed_list_sitemaps():
    index = "<sitemapindex><sitemap><loc>1.xml</loc></sitemap></sitemapindex>"

    assert read(index) == Sitemap(sitemaps=["https://example.com/maps/1.xml"])
    assert read("<feed><link rel='next' href='1.xml'/></feed>") == read(index)


def test_only_a_whole_entity_is_replaced():
    found = read(urlset("/?a=1&copy=2&reg;", "/caf&eacute;", "/?a&notice;"))

    paths = [url.removeprefix("https://example.com") for url in found.pages]
    assert paths == ["/?a=1&copy=2%C2%AE", "/caf%C3%A9", "/?a&notice;"]


@pytest.mark.parametrize(
    "body", ["", "Not found", "<html><body>Sorry", "<html><rdf:RDF></rdf:RDF>", '{"a": 1}', b"\0\1"]
)
def test_anything_else_is_no_sitemap(body):
    assert read(body) is None


@pytest.mark.parametrize(
    ("body", "damage"),
    [
        ("<urlset/>", ""),
        ("<urlset></urlset>", ""),
        ("<urlset><url><loc>https://example.com/ha", "it ends early"),
        ("<urlset><url><address>/a</address></url></urlset>", "its entries have no URLs"),
        (urlset("https://exa mple.com/"), "1 of its URLs cannot be parsed"),
        (b"\x1f\x8bnot gzip", "its gzip data is damaged"),
    ],
)
def test_a_sitemap_without_pages_says_whether_it_is_damaged(body, damage):
    assert read(body) == Sitemap(damage=damage)


def test_a_sitemap_that_expands_past_the_limit_gives_its_first_pages(monkeypatch):
    monkeypatch.setattr(module, "MAX_SITEMAP_BYTES", 2**20)

    found = read(gzip.compress(urlset("/a", " " * 2**21, "/b").encode()))

    assert found == Sitemap(pages=["https://example.com/a"], damage="it is over 1MB")


def test_robots_txt_names_sitemaps_in_any_spelling():
    text = "SITEMAP : /a.xml # new\r site-map:https://cdn.com/b c.xml\n#Sitemap: /old\nSitemap:\n/x"

    found = sitemaps_in_robots("https://example.com/robots.txt", text)

    assert found == ["https://example.com/a.xml", "https://cdn.com/b%20c.xml"]


urls = st.lists(st.text("ab&=;?/", max_size=8).map("https://example.com/x{}".format), min_size=1)


@given(urls)
def test_a_well_formed_sitemap_gives_what_an_xml_parser_finds(listed):
    body = urlset(*map(escape, listed)).encode()

    assert read(body).pages == [entry["loc"] for entry in ScrapySitemap(body)]


@given(urls, st.lists(st.sampled_from([*"&<>;#\"'\0\x0bxé/ ", "<![CDATA[", "]]>"])).map("".join))
def test_a_damaged_entry_affects_no_other(listed, junk):
    found = read(urlset(f"/{junk}", *map(escape, listed)))

    assert found.pages[-len(listed) :] == listed


@given(urls, st.booleans(), st.integers(1, 200))
def test_a_sitemap_that_is_cut_off_never_passes_as_whole(listed, compressed, missing):
    body = urlset(*map(escape, listed)).encode()

    found = read((gzip.compress(body) if compressed else body)[:-missing])

    assert found is None or (found.damage and found.pages == listed[: len(found.pages)])
