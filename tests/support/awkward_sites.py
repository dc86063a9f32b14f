"""Small sites that trip crawlers up, each with what the spider ``site`` must make of it."""

import gzip
import itertools
import secrets
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.support.hostile_pages import MB, add_sitemaps, table
from tests.support.sites import Reply, Site, page, redirect, sitemap
from tests.support.waiting import until

XML = {"Content-Type": "application/xml"}
PNG = Reply(b"\x89PNG" + bytes(2000), headers={"Content-Type": "image/png"})


@dataclass
class Expected:
    paths: list[str] | None
    """Those of the items, or None if ``at_most`` is all that is certain."""
    shortfall: str | None = ""
    """Words that say why the crawl is not complete. If there are none, it must be. None if the
    order of requests decides."""
    cut: str | None = ""
    """Words in the job's message, or None if the order of requests decides whether it has any."""
    args: dict = field(default_factory=dict)
    start: str = "/"
    at_most: int = 0
    at_least: list[str] = field(default_factory=list)
    never_requested: list[str] = field(default_factory=list)
    max_requests: int = 0

    def check(self, site, items):
        found = sorted(item["url"].removeprefix(site.url) for item in items)
        if self.paths is None:
            assert 0 < len(found) <= self.at_most, found
            assert set(self.at_least) <= set(found), found
        else:
            assert found == sorted(self.paths), found
        assert set(self.never_requested).isdisjoint(site.paths())
        assert len(site.hits) <= (self.max_requests or len(site.hits)), site.paths()


class AnyPath(dict):
    """Pages for a Site that answers every path but those of robots.txt and the sitemap."""

    def __init__(self, answer):
        self._answer = answer

    def get(self, path, default):
        return default if path in ("/robots.txt", "/sitemap.xml") else self._answer(path)


CASES: dict[str, Callable] = {}


def case(build):
    CASES[build.__name__] = build
    return build


@contextmanager
def serving(name):
    """Yield a site, with what is expected of its crawl. The case also gets a second host."""
    site, other = Site(), Site("127.0.0.2")
    try:
        yield site, CASES[name](site, other)
    finally:
        site.close()
        other.close()


def html(markup, **headers):
    return Reply(markup, headers={name.replace("_", "-"): each for name, each in headers.items()})


def leaves(*paths):
    return {path: page(path) for path in paths}


def named_sitemap(site, reply):
    site.pages = {"/robots.txt": Reply("Sitemap: /map"), "/map": reply, **leaves("/", "/a", "/b")}


def numbered(count):
    return [f"/{number}" for number in range(count)]


@case
def chain_beyond_the_default_depth(site, _):
    site.chain(40)
    words = "1 link beyond the default depth"
    return Expected(numbered(26), "depth = 25", words, start="/0", never_requested=["/26"])


@case
def chain_cut_at_the_users_own_depth(site, _):
    site.chain(40)
    return Expected(numbered(26), args={"depth": "25"}, start="/0")


@case
def chain_within_the_users_own_depth(site, _):
    site.chain(40)
    return Expected(numbered(40), args={"depth": "50"}, start="/0")


@case
def deepest_page_that_links_to_nothing_new(site, _):
    site.chain(26)
    site.pages["/25"] = page(25, "/0", "/private", "http://127.0.0.2:9/", "/listed")
    site.pages |= {"/robots.txt": Reply("User-agent: *\nDisallow: /private"), **leaves("/listed")}
    site.pages["/sitemap.xml"] = sitemap("/listed")
    return Expected([*numbered(26), "/listed"], start="/0")


@case
def frames_and_other_links(site, _):
    inner = """<iframe src=/iframe></iframe><object data=/object></object><embed src=/embed>
        <iframe srcdoc="<a href='/inline'>x</a>"></iframe><svg><a xlink:href=/svg></a></svg>"""
    head = "<link rel=next href=/next><link rel=alternate hreflang=de href=/de>"
    paths = ["/iframe", "/object", "/embed", "/inline", "/svg", "/next", "/de", "/header"]
    site.pages = {"/": html("<frameset><frame src=menu></frameset>"), **leaves(*paths)}
    site.pages["/menu"] = html(head + inner, Link='</s.css>; rel=preload, </header>; rel="next"')
    return Expected(["/", "/menu", *paths], never_requested=["/s.css"])


@case
def late_base(site, _):
    markup = f"<!-- <base href=/no/> {'x' * 6000} --><base href=/docs/><a href=a>a</a>"
    site.pages = {"/": html(markup), **leaves("/docs/a")}
    return Expected(["/", "/docs/a"])


@case
def pages_named_like_files(site, _):
    named = ["/Node.js", "/index.py", "/shop.com.au", "/File:Map.png"]
    named += [f"/wiki/File:{number}.jpg" for number in range(8)]
    script = Reply("alert(1)", headers={"Content-Type": "text/javascript"})
    site.pages = {"/": page("home", "/app.js", "/logo.png", "/gone.js", *named), **leaves(*named)}
    site.pages |= {"/app.js": script, "/logo.png": PNG}
    return Expected(["/", *named])


@case
def many_files_cost_few_requests(site, _):
    files = [f"/photos/{number}/large.png" for number in range(200)]
    site.pages = {"/": page("home", *files, "/members.pdf"), **dict.fromkeys(files, PNG)}
    site.pages["/members.pdf"] = Reply("Log in first", 403)
    return Expected(
        ["/"], cut="197 links named like others that proved to be files", max_requests=7
    )


@case
def page_named_like_a_file_that_fails(site, _):
    site.pages = {"/": page("home", "/Node.js"), "/Node.js": Reply("no", 400)}
    return Expected(["/"], "HTTP 400")


@case
def content_types(site, _):
    kinds = ["text/html, text/html", "text/plain, TEXT/HTML", "text/html charset=utf-8", "", "*/*"]
    site.pages = {"/": page("home", *numbered(len(kinds)), "/text")}
    for number, kind in enumerate(kinds):
        site.pages[f"/{number}"] = html(f"<p><a href=/{number}x>link</a>", Content_Type=kind)
    site.pages["/text"] = html("<html><a href=/no>link</a>", Content_Type="text/plain")
    site.pages |= leaves(*(f"{path}x" for path in numbered(len(kinds))))
    return Expected(list(site.pages), never_requested=["/no"])


@case
def long_urls(site, _):
    long, endless = "/?q=" + "x" * 3000, "/?q=" + "x" * 9000
    site.pages = {"/": page("home", long, endless), long: page("long")}
    return Expected(["/", long], "characters in a URL = 8192", "1 link with too long a URL")


@case
def sitemap_on_another_host(site, other):
    site.pages = {
        "/robots.txt": Reply(f"\ufeffsitemap:{other.url}/index # all"),
        **leaves("/", "/a"),
    }
    index = "<sitemapindex><sitemap><loc>moved</loc></sitemap></sitemapindex>"
    other.pages = {"/index": Reply(index), "/moved": redirect("/part"), **leaves("/theirs")}
    other.pages["/part"] = sitemap(f"{site.url}/a", f"{other.url}/theirs")
    return Expected(["/", "/a"], cut="1 URL off the site")


@case
def guessed_sitemap_that_moved_to_another_host(site, other):
    site.pages = {"/sitemap.xml": redirect(f"{other.url}/map"), **leaves("/", "/a")}
    other.pages = {"/map": sitemap(f"{site.url}/a")}
    return Expected(["/", "/a"])


@case
def sitemap_that_a_page_names(site, _):
    site.pages = {"/": html("<link rel=sitemap href=/map>"), "/map": sitemap("a"), **leaves("/a")}
    return Expected(["/", "/a"])


@case
def sitemap_as_the_start(site, _):
    site.pages = {"/map.xml": sitemap("/a"), **leaves("/a")}
    return Expected(["/map.xml", "/a"], start="/map.xml")


@case
def sitemap_as_rss(site, _):
    entries = "".join(f"<item><link>{site.url}/{name}</link></item>" for name in "ab")
    named_sitemap(site, Reply(f"<rss><channel>{entries}</channel></rss>", headers=XML))
    return Expected(["/", "/a", "/b"])


@case
def sitemap_as_atom(site, _):
    entries = "".join(f"<entry><link href='{name}'/></entry>" for name in "ab")
    named_sitemap(site, Reply(f"<feed xmlns='http://www.w3.org/2005/Atom'>{entries}</feed>"))
    return Expected(["/", "/a", "/b"])


@case
def sitemap_with_a_bare_ampersand(site, _):
    named_sitemap(site, sitemap("/a?x=1&y=2", "/b?x=1&amp;y=2"))
    site.pages |= leaves("/a?x=1&y=2", "/b?x=1&y=2")
    return Expected(["/", "/a?x=1&y=2", "/b?x=1&y=2"])


@case
def sitemap_that_ends_early(site, _):
    named_sitemap(site, Reply("<urlset><url><loc>/a</loc></url><url><loc>/b"))
    return Expected(["/", "/a"], "a damaged sitemap (it ends early)")


@case
def sitemap_with_damaged_gzip(site, _):
    named_sitemap(site, Reply(gzip.compress(sitemap("/a").body.encode())[:-6]))
    return Expected(["/", "/a"], "its gzip data is damaged")


@case
def sitemap_that_is_gone(site, _):
    named_sitemap(site, Reply("gone", 404))
    return Expected(["/"], "a sitemap that cannot be read (HTTP 404)")


@case
def sitemap_that_is_forbidden(site, _):
    named_sitemap(site, sitemap("/a"))
    site.pages["/robots.txt"] = Reply("User-agent: *\nDisallow: /map\nSitemap: /map")
    return Expected(["/"], "a sitemap that cannot be read (Forbidden by robots.txt)")


@case
def sitemap_that_is_an_error_page(site, _):
    named_sitemap(site, page("Something went wrong"))
    return Expected(["/"], "a sitemap that is not XML")


@case
def sitemaps_turned_off(site, _):
    named_sitemap(site, Reply("gone", 404))
    return Expected(["/"], args={"sitemaps": "no"}, never_requested=["/map"])


@case
def guessed_sitemap_that_is_a_page(site, _):
    site.pages = leaves("/", "/sitemap.xml")
    return Expected(["/"])


@case
def refreshes(site, _):
    def refresh(content):
        return html(f"<title>own</title><meta http-equiv=refresh content='{content}'>")

    pages = {"/live": refresh("30"), "/eager": refresh("0"), "/session": refresh("90; url=/out")}
    pages |= {"/welcome": refresh("10;url=/in"), "/old": refresh("0; URL=/new")}
    pages |= {"/older": html("moved", Refresh="0;url=/newer")}
    site.pages = {"/": page("home", *pages), **pages, **leaves("/out", "/in", "/new", "/newer")}
    paths = ["/", "/live", "/eager", "/session", "/welcome", "/in", "/new", "/newer"]
    return Expected(paths, never_requested=["/out"], max_requests=12)


@case
def redirects_that_a_duplicate_filter_drops(site, _):
    def after_login(path):
        replies = iter([redirect("/login")])
        return lambda: next(replies, page(path))

    returns = iter(["/one", "/two"])
    site.pages = {"/": page("home", "/?b=2&a=1", "/one"), "/login": lambda: redirect(next(returns))}
    site.pages |= {"/?b=2&a=1": redirect("/?a=1&b=2"), "/?a=1&b=2": page("sorted")}
    first = iter([redirect("/login")])
    site.pages |= {"/one": lambda: next(first, page("one", "/two")), "/two": after_login("two")}
    return Expected(["/", "/?a=1&b=2", "/one", "/two"])


def three_pages(site, link):
    """``link`` adds something to each link's path. The site ignores it."""

    def answer(path):
        name = urlsplit(path).path.partition(";")[0]
        return page(name, *map(link, ("/", "/a", "/b")))

    site.pages = AnyPath(answer)


@case
def session_id_in_the_path(site, _):
    three_pages(site, lambda path: f"{path};jsessionid={secrets.token_hex(16)}")
    return Expected(["/", "/a", "/b"], cut="session id or tracking parameter", max_requests=5)


@case
def session_id_that_the_site_needs(site, _):
    token = secrets.token_hex(16)
    site.pages = {"/": page("home", f"/a?sid={token}&id=1"), f"/a?sid={token}&id=1": page("a")}
    return Expected(["/", "/a?id=1"], cut="session id")


@case
def tracking_parameters(site, _):
    numbers = itertools.count()
    three_pages(site, lambda path: f"{path}?utm_source={next(numbers)}&fbclid=x")
    return Expected(["/", "/a", "/b"], cut="tracking parameter", max_requests=5)


@case
def short_ids_with_the_names_of_sessions(site, _):
    paths = ["/story?sid=1", "/story?sid=2", "/talks?session=2024-spring", "/talks?session=2025"]
    site.pages = {"/": page("home", *paths), **leaves(*paths)}
    return Expected(["/", *paths])


@case
def session_id_of_an_unknown_name(site, _):
    three_pages(site, lambda path: f"{path}?visit=a1{secrets.token_hex(8)}")
    return Expected(None, cut="repeated another page under a new URL", at_most=3, max_requests=30)


@case
def every_path_gives_the_same_page(site, _):
    site.pages = AnyPath(lambda _: page("home", "about/", "shop/"))
    return Expected(["/"], cut="repeated another page", max_requests=12)


@case
def every_path_gives_the_page_of_its_last_part(site, _):
    site.pages = AnyPath(lambda path: page(path.split("/")[-2], "about/", "shop/"))
    return Expected(None, None, "repeated another page", at_most=3, max_requests=50)


@case
def every_path_gives_a_page_that_shows_it(site, _):
    site.pages = AnyPath(lambda path: page(path, "a/", "b/"))
    paths = ["/", "/a/", "/b/", "/a/a/", "/a/b/", "/b/a/", "/b/b/"]
    return Expected(paths, "repeats in a path", "8 links with a repeating path")


@case
def every_page_links_to_its_own_path_and_more(site, _):
    site.pages = AnyPath(lambda path: page(path, f"{path}more/"))
    return Expected(["/" + "more/" * count for count in range(4)], "repeats in a path", "1 link")


@case
def endless_empty_results(site, _):
    site.pages = AnyPath(lambda path: page("No results", f"/{int(path[1:]) + 1}"))
    return Expected(numbered(5), "the same content", "repeating the same content", start="/0")


@case
def likenesses_that_are_no_trap(site, _):
    paths = ["/1/1/1/1/1", "/a/a/a/a/a", "/same1", "/same2"]
    site.pages = {"/": page("home", "/v1/", "/v2/", *paths), **dict.fromkeys(paths, page("same"))}
    for version in ("v1", "v2"):
        site.pages |= {f"/{version}/": page("Manual", "api/"), **leaves(f"/{version}/api/")}
    for number in range(8):
        site.pages["/"].body += f"<a href=/terms?id={number}>x</a>"
        site.pages[f"/terms?id={number}"] = page("Accept the terms", f"/parcel?id={number}")
        site.pages |= leaves(f"/parcel?id={number}")
    return Expected(list(site.pages))


@case
def files_with_random_names(site, _):
    paths = [f"/download?id={secrets.token_hex(16)}" for _ in range(3)]
    site.pages = {"/": page("home", paths[0]), "/sitemap.xml": sitemap(*paths)}
    site.pages |= {path: html(path, Content_Type="application/pdf") for path in paths}
    return Expected(["/", *paths])


@case
def equal_pages_before_records_with_random_ids(site, _):
    ids = [f"R000123{number}" for number in range(6)]
    site.pages = {"/": page("home", *(f"/terms?id={each}" for each in ids[:3]), *numbered(3))}
    site.pages |= {f"/{n}": page(n, f"/terms?id={each}") for n, each in enumerate(ids[3:])}
    for each in ids:
        site.pages[f"/terms?id={each}"] = page(f"Terms {each in ids[:3]}", f"/parcel?id={each}")
        site.pages[f"/parcel?id={each}"] = page(each)
    return Expected(None, cut=None, at_most=16, at_least=[f"/parcel?id={each}" for each in ids])


@case
def real_ids_with_the_name_of_a_session(site, _):
    paths = [f"/store?sid=a1{secrets.token_hex(11)}" for _ in range(4)]
    site.pages = {"/": page("home", *paths[:2]), "/sitemap.xml": sitemap(*paths), **leaves(*paths)}
    return Expected(["/", *paths])


@case
def old_session_id_that_the_site_refuses(site, _):
    site.pages = {
        "/": page("home", "/a;jsessionid=OLD", "/a"),
        "/a": page("a", "/b"),
        **leaves("/b"),
    }
    return Expected(["/", "/a", "/b"], cut="session id")


def equal_listings(site, levels):
    for level in range(levels + 1):
        for folders in itertools.product(("a/", "b/"), repeat=level):
            path = "/" + "".join(folders)
            site.pages[path] = page("", "a/", "b/") if level < levels else page(path)
    return [path for path in site.pages if path.count("/") > levels]


@case
def tree_with_two_levels_of_equal_listings(site, _):
    return Expected(["/", *equal_listings(site, 2)], cut="2 pages that repeated another page")


@case
def tree_with_four_levels_of_equal_listings(site, _):
    equal_listings(site, 4)
    return Expected(None, "repeats in a path", "repeated another page", at_most=2)


@case
def dead_and_forbidden_links_before_pages_named_like_files(site, _):
    real = [f"/wiki/File:{number}.jpg" for number in range(3)]
    dead = [f"/wiki/File:{name}.jpg" for name in ("x1", "x2", "x3", "y1", "y2", "y3")]
    site.pages = {"/": page("home", *dead, *real, *(f"{each}?" for each in dead)), **leaves(*real)}
    site.pages["/robots.txt"] = Reply("User-agent: *\nDisallow: /wiki/File:y")
    return Expected(["/", *real])


@case
def files_that_redirect_off_the_site(site, other):
    files = [f"/get/{number}.zip" for number in range(10)]
    site.pages = {"/": page("home", *files), **dict.fromkeys(files, redirect(f"{other.url}/a.zip"))}
    return Expected(["/"], cut="7 links named like others", max_requests=6)


@case
def text_sitemap_as_the_start(site, _):
    site.pages = {"/list": html(f"{site.url}/a", Content_Type="text/plain"), **leaves("/a")}
    return Expected(["/list", "/a"], start="/list")


@case
def dead_sitemap_that_is_both_named_and_guessed(site, _):
    site.pages = {"/": html("<link rel=sitemap href=/sitemap.xml>")}
    return Expected(["/"], "a sitemap that cannot be read (HTTP 404)")


@case
def robots_txt_that_moved(site, _):
    named_sitemap(site, sitemap("/a"))
    site.pages |= {"/moved": site.pages["/robots.txt"], "/robots.txt": redirect("/moved")}
    return Expected(["/", "/a"])


@case
def refreshes_that_leave_the_page_of_use(site, _):
    site.pages = {
        "/": html("<meta http-equiv=refresh content='3;url=/a'><a href=/thanks>x</a>"),
        "/thanks": html("<meta http-equiv=refresh content='0;url=/setup.zip'><a href=/b>x</a>"),
        "/setup.zip": html("PK", Content_Type="application/zip"),
        **leaves("/a", "/b"),
    }
    return Expected(["/", "/thanks", "/a", "/b"])


def after(site, path, reply):
    """Hold a reply back until the site has been asked for another path."""
    return lambda: until(lambda: path in site.paths()) and reply


@case
def longer_way_found_first(site, _):
    site.pages = {"/": page("home", "/slow", "/a"), "/a": page("a", "/b"), "/b": page("b", "/x")}
    site.pages |= {"/slow": after(site, "/x", page("slow", "/x")), "/x": page("x", "/y")}
    site.pages |= {"/y": page("y", "/too-deep")}
    return Expected(list(site.pages), args={"depth": "3"}, never_requested=["/too-deep"])


@case
def link_with_a_login(site, _):
    site.pages = {"/": page("home", site.url.replace("//", "//guest@") + "/a"), **leaves("/a")}
    return Expected(["/", "/a"])


def with_nofollow(site):
    site.pages = {
        "/": html("<a href=/a rel='ugc NoFollow'>a</a><a href=/b>b</a><a href=/c>c</a>"),
        "/b": html("<meta name=ROBOTS content='noindex, nofollow'><a href=/d>d</a>"),
        "/c": html("<a href=/e>e</a>", X_Robots_Tag="none"),
        **leaves("/a", "/d", "/e"),
    }


@case
def nofollow_ignored(site, _):
    with_nofollow(site)
    return Expected(list(site.pages))


@case
def nofollow_obeyed(site, _):
    with_nofollow(site)
    return Expected(["/", "/b", "/c"], args={"nofollow": "true"})


def with_canonical(site):
    def naming(url, *links):
        anchors = "".join(f"<a href={link}>x</a>" for link in links)
        return html(f"<title>{secrets.token_hex()}</title><link rel=canonical href={url}>{anchors}")

    pages = {"/p?sort=1": naming("/p", "/deep"), "/dead": naming("/gone"), "/self": naming("self")}
    pages |= {"/back": naming("/back/"), "/x": naming("/y"), "/y": naming("/x")}
    pages |= {"/new": naming("/old"), "/old": html("old", Refresh="0;url=/new")}
    pages |= {"/print": html("print", Link="</self>; rel=canonical")}
    site.pages = {"/": page("home", *pages), **pages, **leaves("/p", "/deep")}
    site.pages["/back/"] = redirect("/back")
    return ["/", "/deep", "/dead", "/self", "/back", "/x", "/y", "/new"]


@case
def canonical_ignored(site, _):
    return Expected([*with_canonical(site), "/p?sort=1", "/print"])


@case
def canonical_obeyed(site, _):
    words = "2 pages that named another page as canonical"
    return Expected([*with_canonical(site), "/p"], cut=words, args={"canonical": "true"})


@case
def more_sitemaps_than_are_read_at_first(site, other):
    site.pages["/"] = page("home")
    site.fill(24)
    add_sitemaps(site, 24, files=12)
    return Expected(["/", *(f"/{number}" for number in range(24))])


@case
def large_page_and_large_compressed_sitemap(site, other):
    listed = sitemap(f"{site.url}/listed").body + " " * 2 * MB
    site.pages |= {"/": table(MB // 2), "/sitemap.xml": Reply(gzip.compress(listed.encode()))}
    site.pages |= {"/last": page("last"), "/listed": page("listed")}
    return Expected(["/", "/last", "/listed"])
