"""Odd, truncated and oversized replies, in the HTTP client, the browser and the archive."""

import gzip
import re
from contextlib import closing
from itertools import chain, repeat

import pytest

from tests.support import odd_replies
from tests.support.fetching import fetch_all
from tests.support.odd_replies import CHUNKED, HALF, LENGTH, PAGE, REPLIES, TRUNCATED, coded, raw
from tests.support.raw_site import RawSite, ok

pytestmark = [pytest.mark.servers, pytest.mark.long]

LIMIT = "larger than the limit of 1MB (DOWNLOAD_MAXSIZE = 1048576)"
COOKIES = {b"latin=K\xf6ln", b"utf=K\xc3\xb6ln", b"n\xe4me=\xff\xfe1"}
AS_FILE = b"Content-Disposition: attachment"
OVERSIZED = {
    "stated-large": raw(b"Content-Length: 2000000"),
    "endless": lambda _: chain([raw()], repeat(b"<!--" + b" " * 50_000 + b"-->")),
    "endless-chunks": lambda _: chain([raw(CHUNKED, body=b"")], repeat(b"4\r\nmore\r\n" * 5000)),
    "endless-file": lambda _: chain([raw(AS_FILE)], repeat(b"more" * 10_000)),
    "expanding": coded(b"gzip", gzip.compress(b"<html><!--" + b" " * 5_000_000)),
}
OTHERS = {
    "cut-file": raw(AS_FILE, LENGTH, body=HALF),
    "file": ok(bytes(range(256)) * 1000, AS_FILE),
    "empty-location": ok(PAGE, b"Location:", status=b"302 Found"),
    "set-cookies": ok(PAGE, *(b"Set-Cookie: " + each for each in COOKIES)),
    "echo": lambda head: ok(re.search(rb"\nCookie: ([^\r]*)", head)[1], content_type=b"text/plain"),
}
UNREADABLE = {
    "header-of-2mb": "its headers are larger than 1MB",
    "no-head": "it starts with b'<html la', not with a status line",
    "two-lengths": "its Content-Length headers disagree",
    "no-chunks": "a chunk of its body does not start with a size",
    "wrong-chunk-size": "a chunk of its body is not of the size that it states",
    "noise-named-gzip": "its body is not valid gzip data",
    "gzip-named-twice": "its body is not valid gzip data",
    "text-named-gzip": "its body is not valid gzip data",
    "text-named-deflate": "its body is not valid deflate data",
    "noise-in-unknown-coding": "its Content-Encoding, 'compress', is unknown",
    "invalid-location": "redirects to something that is not a valid URL",
}
IN_THE_BROWSER = ["bare-lf", "header-of-200kb", "word-for-length", "latin-1-location", "file"]
CUT_IN_THE_BROWSER = ["cut-head", "cut-body", "cut-chunk", "cut-by-reset", "cut-file"]


@pytest.fixture(scope="module")
def site():
    with closing(RawSite()) as site:
        site.replies = {f"/{name}": each for name, each in (REPLIES | OVERSIZED | OTHERS).items()}
        site.default = ok(PAGE)
        yield site


def fetch_named(site, folder, names, engine="http", **options):
    """A good page follows each reply, or the failures in a row would pause the domain."""
    pairs = (
        ([f"{site.url}/{name}", {"crawl_engine": engine}], f"{site.url}/a.txt") for name in names
    )
    results = fetch_all(folder, list(chain.from_iterable(pairs)), **options)
    return dict(zip(names, results[::2], strict=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("replies")


@pytest.fixture(scope="module")
def over_http(site, folder):
    names = [*REPLIES, *OVERSIZED, "empty-location"]
    options = {"settings": {"DOWNLOAD_MAXSIZE": 2**20}, "args": {"record_to": folder / "archive"}}
    return fetch_named(site, folder, names, **options)


@pytest.fixture(scope="module")
def in_browser(site, folder):
    names = [*IN_THE_BROWSER, *CUT_IN_THE_BROWSER, *OVERSIZED.keys() - {"endless-chunks"}]
    return fetch_named(site, folder, names, "browser", settings={"DOWNLOAD_MAXSIZE": 2**20})


def test_every_page_that_is_read_is_exact(over_http):
    bodies = {each["body"].rstrip() for each in over_http.values() if "error" not in each}

    assert bodies == {PAGE.decode()}
    assert over_http["space-after-name"]["headers"]["Pragma"] == ["no-cache"]
    assert over_http["empty-location"]["status"] == 302


@pytest.mark.parametrize("name", sorted(TRUNCATED.keys() - {"cut-head"}))
def test_a_truncated_body_fails(over_http, name):
    assert over_http[name]["error"].startswith("ResponseDataLossError: the body is truncated")


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_reply_fails_with_its_cause(over_http, name):
    assert UNREADABLE[name] in over_http[name]["error"]


def test_an_oversized_body_fails_with_the_limit(over_http, in_browser):
    errors = [each[name] for each in (over_http, in_browser) for name in OVERSIZED if name in each]

    assert [each for each in errors if LIMIT not in each.get("error", "")] == []


def test_the_browser_gets_odd_replies_through_its_local_proxy(site, in_browser):
    assert all("the end" in in_browser[name]["body"] for name in IN_THE_BROWSER[:-1])
    assert in_browser["latin-1-location"]["url"] == f"{site.url}/to/k%F6ln?q=%E9"
    assert in_browser["file"]["body"].encode("latin-1") == bytes(range(256)) * 1000


@pytest.mark.parametrize("name", CUT_IN_THE_BROWSER)
def test_a_truncated_body_fails_in_the_browser(in_browser, name):
    assert re.search("truncated|closed before|CONNECTION_RESET", in_browser[name]["error"])


def test_a_replay_gives_the_same_responses(site, folder, over_http):
    recorded = {name: each for name, each in over_http.items() if "error" not in each}
    site.requests.clear()

    replayed = fetch_named(
        site, folder, recorded, settings={"CRAWL_REPLAY": str(folder / "archive")}
    )

    def kept(result):
        dropped = ("Content-Length", "Set-Cookie")
        headers = {name: each for name, each in result["headers"].items() if name not in dropped}
        return result | {"headers": headers, "flags": None}

    assert [name for name in recorded if kept(replayed[name]) != kept(recorded[name])] == []
    assert site.requests == []


def test_under_auto_only_an_unreadable_reply_goes_to_the_browser(tmp_path):
    with closing(RawSite()) as site, closing(RawSite("127.0.0.2")) as old:
        site.replies = {f"/{name}": REPLIES[name] for name in ("cut-gzip", "two-lengths")}
        old.default = REPLIES["no-chunks-in-http-1.0"]
        old.replies["/robots.txt"] = old.default.replace(b"text/html", b"text/plain").replace(
            PAGE, b"User-agent: *\nDisallow: /private"
        )
        plan = [f"{site.url}/cut-gzip", f"{site.url}/two-lengths", old.url, f"{old.url}/private"]

        cut, ambiguous, read, private = fetch_all(
            tmp_path, plan, settings={"ROBOTSTXT_OBEY": True, "RETRY_TIMES": 1}
        )

    assert (read["engine"], "the end" in read["body"]) == ("browser", True)
    assert "Forbidden by robots.txt" in private["error"]
    assert ("truncated" in cut["error"], site.targets().count("/cut-gzip")) == (True, 2)
    assert re.search("headers disagree.* failed in the browser", ambiguous["error"])


def test_cookies_go_back_byte_for_byte_whichever_engines_get_and_send_them(site, tmp_path):
    engines = [(first, then) for first in ("http", "browser") for then in ("http", "browser")]
    plan = [
        [f"{site.url}/{path}", {"crawl_engine": engine, "cookiejar": jar}]
        for jar, pair in enumerate(engines)
        for path, engine in zip(("set-cookies", "echo"), pair, strict=True)
    ]

    echoes = fetch_all(tmp_path, plan)[1::2]

    assert [set(each["body"].encode("latin-1").split(b"; ")) for each in echoes] == [COOKIES] * 4


def test_an_ordinary_project_gets_all_that_plain_scrapy_gets(site, tmp_path):
    """That includes the start of a truncated body, which here has a flag."""
    names = list(REPLIES)

    plain = fetch_named(site, tmp_path, names, built_in=False, addon=False)
    here = fetch_named(site, tmp_path, names, built_in=False)

    def seen(result):
        return [result.get(key) for key in ("url", "status", "body", "kind")]

    loaded = [name for name in names if "error" not in plain[name]]
    differing = [name for name in loaded if seen(here[name]) != seen(plain[name])]
    assert differing == ["bare-cr", "status-0"]  # Scrapy gets compressed bytes, and the status 0
    assert all("truncated" in here[name]["flags"] for name in TRUNCATED.keys() & loaded)
    assert all("error" not in here[name] for name in odd_replies.HEADERS.keys() - UNREADABLE.keys())
