"""Gives Chromium and the built-in spiders the same pages, and compares what they make of them."""

import json
import random
import re
from html import escape
from urllib.parse import unquote_to_bytes

import pytest
from playwright.sync_api import sync_playwright
from scrapy.http import Response

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.links import SeenLinks
from deploy.install import PROGRAMS
from tests.support.cluster import ROOT, clean_environment, run
from tests.support.sites import Reply, Site, page, redirect

pytestmark = [pytest.mark.servers, pytest.mark.long]

FAST = 'CRAWL_DOMAINS={"*": {"rate": "1000/s"}}'
LINKS = """() => {
    const all = document.querySelectorAll("a[href], area[href], frame[src], iframe[src]");
    const anchor = href => Object.assign(document.createElement("a"), {href});
    const hrefs = [...all].map(each => each.getAttribute("href") ?? each.getAttribute("src"));
    return hrefs.map(anchor).filter(each => each.host).map(each => each.href);
}"""
NO_FRAMES = {"Content-Security-Policy": "frame-src 'none'"}
# Chromium escapes a space in a host, where the standard refuses the URL. No such host exists.
IS_FETCHABLE = re.compile(r"https?://([^/]*@)?[^/%@]*/").match
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
FACTS = """() => ({
    is_html: document.contentType.includes("html"),
    title: document.title || null,
    images: [...document.images].map(each => each.src),
})"""
CZECH = "Příliš žluťoučký kůň úpěl ďábelské ódy. Městský úřad přijímá žádosti ve středu. " * 3
RUSSIAN = "Городская администрация принимает заявления по средам и пятницам. " * 3
JAPANESE = "市役所では水曜日と金曜日に申請を受け付けています。" * 3
BRITISH = "The blue kettle is now only £12.99, and we deliver it to your door the next day."


def served(markup, content_type="text/html", encoding="utf-8", status=200, **headers):
    return Reply(markup.encode(encoding), status, {"Content-Type": content_type, **headers})


def titled(title, content_type, encoding="utf-8", head=""):
    markup = f"<html><head>{head}<title>{title}</title></head><body><img src='é?é'><p>{title}"
    return served(markup.replace("é", "&eacute;"), content_type, encoding)


def refreshing(content, wrapper="{}"):
    return served(
        "<title>own</title>" + wrapper.format(f'<meta http-equiv=Refresh content="{content}">')
    )


PAGES = {
    "type twice": titled("a", "text/html, text/html"),
    "last type wins": titled("a", "text/plain, text/html"),
    "last type is text": titled("a", "text/html, text/plain"),
    "wildcard after the type": titled("a", "text/html, */*"),
    "type in capitals": titled("a", "TEXT/HTML ;CHARSET=UTF-8"),
    "type without a semicolon": titled("a", "text/html charset=utf-8"),
    "empty type": titled("a", ""),
    "type without a slash": titled("a", "html"),
    "unknown type": titled("a", "unknown/unknown"),
    "no type and no markup": served("Just words <b>here</b>", ""),
    "plain text": titled("a", "text/plain"),
    "xhtml": served(
        "<html xmlns='http://www.w3.org/1999/xhtml'><head><title>a</title></head></html>",
        "application/xhtml+xml",
    ),
    "charset of an earlier value": titled(CZECH, "text/html; charset=cp1250, text/html", "cp1250"),
    "quoted charset": titled(RUSSIAN, 'text/html; a=","; charset="koi8-r"', "koi8-r"),
    "unknown charset": titled(CZECH, "text/html; charset=none", "cp1250", "<meta charset=cp1250>"),
    "header over meta": titled(CZECH, "text/html; charset=utf-8", head="<meta charset=cp1250>"),
    "mark over header": titled(CZECH, "text/html; charset=cp1250", "utf-8-sig"),
    "utf-16": titled(CZECH, "text/html", "utf-16"),
    "meta says utf-16": titled(CZECH, "text/html", head="<meta charset=utf-16>"),
    "latin1 means windows-1252": titled("“5 €”", "text/html; charset=latin1", "cp1252"),
    "gb2312 means gbk": titled("朱镕基", "text/html; charset=gb2312", "gbk"),
    "meta in a comment": titled(
        RUSSIAN, "text/html", "cp1251", "<!-- <meta charset=utf-8> --><meta charset=cp1251>"
    ),
    "late meta": titled(
        RUSSIAN, "text/html", "koi8-r", f"<script>{' ' * 6000}</script><meta charset=koi8-r>"
    ),
    "undeclared windows-1250": titled(CZECH, "text/html", "cp1250"),
    "undeclared windows-1251": titled(RUSSIAN, "text/html", "cp1251"),
    "undeclared windows-1252": titled(BRITISH, "text/html", "cp1252"),
    "undeclared shift_jis": titled(JAPANESE, "text/html", "shift_jis"),
    "title with spaces and tags": titled(" a\n&nbsp;<b>b</b>&amp c ", "text/html; charset=utf-8"),
    "late base": titled("a", "text/html; charset=utf-8", head=f"{' ' * 6000}<base href=/deep/>"),
    "refresh at once": refreshing("0; url=/target"),
    "refresh in quotes": refreshing("0;URL='/target?a=1&amp;b=2'"),
    "refresh without url=": refreshing("0, /target"),
    "refresh with a fraction": refreshing("0.5;url=target"),
    "refresh in the body": refreshing("1;url=/target", "<body><p>Moved</p>{}"),
    "refresh after a base": refreshing("0;url=target", "<base href=/deep/>{}"),
    "refresh of itself": refreshing("30"),
    "refresh much later": refreshing("90; url=/target"),
    "refresh with no delay": refreshing("url=/target"),
    "refresh in a comment": refreshing("0;url=/target", "<!-- {} -->"),
    "refresh in noscript": refreshing("0;url=/target", "<noscript>{}</noscript>"),
    "refresh header": served("<title>own</title>", Refresh="0;url=/target"),
    "refresh header on text": served("Moved", "text/plain", Refresh="0; URL=/target"),
    "refresh header much later": served("<title>own</title>", Refresh="600;url=/target"),
    "redirect that sorts the query": redirect("/target?a=1&b=2"),
}
START_URLS = {name: f"/{number}" for number, name in enumerate(PAGES)}
START_URLS["redirect that sorts the query"] = "/target?b=2&a=1"

PIECES = [
    *("a", "b", "/", "//", "../", "./", "%2e%2e/", "?", "#", ";", ":", " ", "\t", "\n", "\\", "@"),
    *("%", "%2F", "x=1", "&", "é", "€", "日", ".js", "a.com", "B.com:80", "faß.de", "bücher.de"),
    *("http:", "http://", "https://", "HTTP://", "mailto:", "javascript:", "0x7f.1", "[::1]"),
]
TAGS = [
    '<a href="{}">text</a>',
    "<A class=x HREF='{}'>",
    '<map><area href="{}"></map>',
    '<a href="{}" href="/second"/>',
    '<table><a href="{}"><tr><td></table>',
    '<svg><a href="{}"></a></svg>',
    '<iframe hidden loading=lazy src="{}"></iframe>',
    '<!-- <a href="{}"> -->',
    "<script>\"<a href='{}'>\"</script>",
    '<textarea><a href="{}"></textarea>',
    '</body></html><a href="{}">late</a>',
]
BASES = ["", "", '<base href="/x/y">', "<base target=_top><base href=../>", "<base href=//c.com>"]


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        path = PROGRAMS["chromium"].find()
        yield playwright.chromium.launch(executable_path=path, args=[ONLY_LOOPBACK]).new_page()


def crawl(folder, spider, *arguments, **env):
    options = [*(f"-a{each}" for each in arguments), "-sCRAWL_ENGINE=http", "-s", FAST]
    env = clean_environment(CRAWL_ALLOW_NETWORKS="127.0.0.0/8", **env)
    done = run("scrapy", "crawl", spider, *options, "-O", folder / "out.json", cwd=ROOT, env=env)
    assert "] ERROR" not in done.stderr, done.stderr
    return json.loads((folder / "out.json").read_text())


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    """Each page has a server of its own, with the items that ``page`` and ``site`` gave for it."""
    folder, sites = tmp_path_factory.mktemp("pages"), {name: Site() for name in PAGES}
    targets = dict.fromkeys(["/target", "/deep/target", "/target?a=1&b=2"], page("target"))
    for name, site in sites.items():
        site.pages = {START_URLS[name]: PAGES[name], **targets}
    urls = (site.url + START_URLS[name] for name, site in sites.items())
    (folder / "urls.txt").write_text("\n".join(urls))
    tasks = f"tasks={folder}/urls.txt"
    items = crawl(folder, "page", tasks) + crawl(folder, "site", tasks, "depth=0")
    yield {
        name: (site, [item for item in items if item["url"].startswith(f"{site.url}/")])
        for name, site in sites.items()
    }
    for site in sites.values():
        site.close()


@pytest.mark.parametrize("name", PAGES)
def test_both_spiders_end_on_the_page_that_chromium_shows(described, tab, name):
    site, (from_page, from_site) = described[name]

    tab.goto(site.url + START_URLS[name], wait_until="commit")
    if "target" in from_page["url"]:
        tab.wait_for_url(from_page["url"])
    elif "refresh" in name:
        tab.wait_for_timeout(300)  # a refresh that we missed would have happened by now
    tab.wait_for_load_state()
    shown = {"url": tab.url, **tab.evaluate(FACTS)}

    assert {key: from_page[key] for key in shown} == shown
    assert (from_site["url"], from_site["title"]) == (shown["url"], shown["title"])


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252", "shift_jis"])
def test_links_lead_where_they_do_in_chromium(tab, site, encoding):
    choose = random.Random(encoding).choice
    headers = {"Content-Type": f"text/html; charset={encoding}", **NO_FRAMES}
    for number in range(20):
        hrefs = ("".join(choose(PIECES) for _ in range(choose([1, 2, 3, 5]))) for _ in range(50))
        markup = choose(BASES) + "".join(choose(TAGS).format(escape(href)) for href in hrefs)
        body, path = markup.encode(encoding, "xmlcharrefreplace"), f"/dir/page?n={number}"
        site.pages = {path: Reply(body, headers=headers)}

        tab.goto(site.url + path)
        shown = {url.partition("#")[0] for url in tab.evaluate(LINKS) if IS_FETCHABLE(url)}
        read = FetchedPage(Response(tab.url, headers=headers, body=body))

        assert set(read.unseen_links(SeenLinks())) == shown


def test_site_asks_an_international_host_for_what_chromium_asks(tab, site, tmp_path):
    """The test's server is the proxy of both, so no name is looked up."""
    home = "http://www.xn--fa-hia.de/"
    hrefs = ["http://shop.faß.de/größe?q=größe", "//WWW.FAß.DE:80\\a\\..\\b c", "?x[]=1|2", "100%"]
    markup = "<meta charset=cp1252>" + "".join(f'<a href="{href}">x</a>' for href in hrefs)
    site.pages = {home: served(markup + "<a href=//fass.de/>another site</a>", encoding="cp1252")}

    def requested():
        paths = [path for path in site.paths() if not path.endswith((".txt", ".xml", ".ico"))]
        site.hits.clear()
        return set(map(unquote_to_bytes, paths))

    browsing = tab.context.browser.new_page(proxy={"server": site.url})
    for index in range(len(hrefs)):
        browsing.goto("http://www.faß.de")
        with browsing.expect_navigation():
            browsing.locator("a").nth(index).click()
    browsing.close()
    expected = requested()

    crawl(tmp_path, "site", "url=http://www.faß.de", http_proxy=site.url)

    assert requested() == expected
    assert len(expected) == len(hrefs) + 1
