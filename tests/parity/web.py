"""The web site that the projects in tests/projects/features crawl. It records every request."""

import gzip
import io
import json
import zlib
from collections import Counter
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import brotli
from PIL import Image

from tests.support.sites import Handler, Reply, Site, page, redirect, scripted, sitemap

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress}
CAPTCHA = '<html><body>Are you a robot?<div class="g-recaptcha"></div>'
BOOK = '<h1>Book {0}</h1><p class="price">€{0}.50</p><ul><li>new</li><li>paper</li></ul>'
LOGIN = '<form action="/session" method="post"><input name="csrf" value="7"><input name="user">'


class Received(NamedTuple):
    method: str
    target: str
    headers: tuple[tuple[str, str], ...]
    body: bytes


class Web:
    """One site under three addresses, which a project's source names by the keys of ``urls``."""

    def __init__(self):
        self._sites = plain, secure = Site(), Site(https=True)
        for site in self._sites:
            site.RequestHandlerClass, site.web = RecordingHandler, self
        self.urls = {
            "http://site.test": plain.url,
            "https://site.test": secure.url,
            "http://other.test": plain.url.replace("127.0.0.1", "localhost"),
        }
        self.pages = _fixed_pages(plain.url)
        self.reset()

    def reset(self):
        self.received, self._tries = [], Counter()

    def close(self):
        for site in self._sites:
            site.close()

    def answer(self, request):
        self._tries[request.target] += 1
        url = urlsplit(request.target)
        query, headers = dict(parse_qsl(url.query)), dict(request.headers)
        match url.path:
            case "/echo":
                seen = {name.lower(): headers.get(name) for name in ("Cookie", "Authorization")}
                return _typed(
                    json.dumps(seen | {"body": request.body.decode()}), "application/json"
                )
            case "/redirect":
                return Reply("", int(query.get("status", 302)), {"Location": query["to"]})
            case "/status":
                return Reply("" if query["code"] in ("204", "304") else "no", int(query["code"]))
            case "/flaky":
                is_first = self._tries[request.target] == 1
                return Reply("not yet", int(query["status"])) if is_first else page("at last")
            case "/cookie":
                return Reply(headers={"Set-Cookie": url.query})
            case "/chain":
                return page(query["n"], f"/chain?n={int(query['n']) + 1}")
            case "/packed":
                body = PACKERS[query["as"]]("<h1>Päckchen</h1>".encode())
                return Reply(body, headers={"Content-Encoding": query["as"]})
            case "/image.png":
                return _typed(_png(int(query["size"])), "image/png")
        return self.pages.get(url.path, Reply("no such page", 404))


class RecordingHandler(Handler):
    def do_GET(self):  # noqa: N802
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Received(self.command, self.path, tuple(self.headers.items()), body)
        self.server.web.received.append(request)
        if self.path == "/hang":
            self.server.opened.wait()
        elif self.path != "/drop":
            self.send_reply(self.server.web.answer(request))

    def end_headers(self):
        """Say that the connection closes, or Scrapy may reuse it and have to retry."""
        self.send_header("Connection", "close")
        super().end_headers()

    do_POST = do_PUT = do_DELETE = do_HEAD = do_GET  # noqa: N815


def _fixed_pages(url):
    books = [f"/book/{number}" for number in range(1, 7)]
    index = f"<sitemapindex><sitemap><loc>{url}/sitemap.xml.gz</loc></sitemap></sitemapindex>"
    listed = sitemap(*(url + path for path in [*books[:4], "/list/1"])).body
    return {path: Reply(BOOK.format(path[-1])) for path in books} | {
        "/": page("Home", "/list/1", "/list/1#top", "/private", "mailto:shop@site.test"),
        "/list/1": page("List", *books[:3], "/list/2"),
        "/list/2": page("List", *books[3:], "/list/1"),
        "/private": page("Private"),
        "/robots.txt": _typed(
            f"User-agent: *\nDisallow: /private\nSitemap: {url}/sitemaps.xml", "text/plain"
        ),
        "/sitemaps.xml": _typed(index, "application/xml"),
        "/sitemap.xml.gz": _typed(gzip.compress(listed.encode()), "application/gzip"),
        "/books.xml": _typed(
            '<all><book id="1">Emma</book><book id="2">Ulysses</book></all>', "text/xml"
        ),
        "/books.csv": _typed('id;title\n1;"Emma; a novel"\n2;Ulysses\n', "text/csv"),
        "/login": Reply(LOGIN, headers={"Set-Cookie": "visit=1"}),
        "/session": Reply(status=302, headers={"Location": "/echo", "Set-Cookie": "session=2"}),
        "/refresh": Reply('<meta http-equiv="refresh" content="0; url=/book/2">'),
        "/loop": redirect("/loop"),
        "/captcha": Reply(CAPTCHA, 403),
        "/empty-app": scripted("show('rendered', '/book/1')"),
        "/file.pdf": _typed(b"%PDF-1.4\n\x00\x01\xff", "application/pdf"),
        "/cp1251": _typed(
            "<meta charset=windows-1251><h1>Книга</h1>".encode("cp1251"), "text/html"
        ),
        "/cut-off": Reply("the first part", headers={"Content-Length": 1000}),
    }


def _typed(body, content_type):
    return Reply(body, headers={"Content-Type": content_type})


def _png(size):
    Image.new("RGB", (size, size), "teal").save(file := io.BytesIO(), "PNG")
    return file.getvalue()
