"""What a second crawl costs and reports: of a real documentation site, and of 1,000 sites.

python -m benchmarks.recrawl [documentation] [sites]
"""

import random
import socket
import sys
import time
from collections import Counter
from contextlib import closing
from itertools import cycle

from benchmarks.measuring import platform, wait_for_success
from tests.support.documentation import Documentation
from tests.support.sites import Reply, Site, page

SITES, FAILING = 1000, 50
SPEC = {"spider": "site", "key": "url", "cron": "@yearly", "incremental": True}


class Web(Site):
    """Serves a site at every loopback address. ``sites`` has the pages of each, by its URL."""

    def __init__(self):
        super().__init__("")
        self.pages, self.sites, self.etag_of = self, {}, hash

    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        super().server_bind()

    def get(self, path, default):
        return self.sites[f"http://{self.current.headers['Host']}"].get(path, default)


def home(*paths):
    return {"/": page("home", *paths), **{path: page(path) for path in paths}}


def run(cluster):
    began = time.monotonic()
    job = wait_for_success(cluster.api, cluster.api.call("POST", "/api/schedules/s/run")["id"])
    size = sum(each.stat().st_size for each in cluster.folder.glob(f"archive/*{job['id']}/*"))
    print(
        f"  {time.monotonic() - began:.0f} s, {size:,} bytes archived. {job['message']}", flush=True
    )
    return size


def changes(cluster):
    return {(each["change"], each["key"]) for each in cluster.api.lines("/api/schedules/s/changes")}


def documentation():
    print("Python's documentation, with 1% of its pages edited")
    with platform() as cluster, Documentation() as docs:
        args = {"url": f"{docs.url}/index.html", "extract": "text"}
        cluster.api.call("PUT", "/api/schedules/s", SPEC | {"args": args})
        first, paths = run(cluster), docs.take_downloads()
        pages = [path for path in paths if path.endswith(".html")]
        edited = sorted(random.Random(1).sample(pages, len(pages) // 100))
        for path in edited:
            docs.add_after_heading(path, "<p>This paragraph is new.</p>")
        second = run(cluster)
        assert docs.take_downloads() == edited
        assert changes(cluster) == {("changed", docs.url + path) for path in edited}
        print(f"  Only {len(edited)} pages were sent and reported; archive: {second / first:.1%}")


def sites():
    """The failing sites answer 404, show a parked page or answer 500. Each other one changes."""
    print(f"{SITES:,} sites, of which {FAILING} then fail")
    with platform() as cluster, closing(Web()) as web:
        port = web.server_address[1]
        urls = [f"http://127.2.{n // 250}.{n % 250 + 1}:{port}" for n in range(SITES)]
        web.sites = dict.fromkeys(urls, home("/0", "/1", "/2", "/3", "/4"))
        tasks = {"tasks": [f"{url}/" for url in urls], "batch_size": 50}
        cluster.api.call("PUT", "/api/schedules/s", SPEC | tasks)
        run(cluster)
        edited = home("/new", "/1", "/2", "/3", "/4") | {"/1": page("edited")}
        broken = cycle([{}, {"/": page("For sale")}, {"/": Reply(status=500)}])
        web.sites = dict.fromkeys(urls, edited) | dict(zip(urls[:FAILING], broken, strict=False))
        run(cluster)
        kinds = {"gone": "/0", "changed": "/1", "new": "/new"}
        expected = {(kind, url + kinds[kind]) for url in urls[FAILING:] for kind in kinds}
        assert changes(cluster) == expected
        failing = cluster.api.get("/api/schedules/s/failing", limit=1000)["results"]
        assert {each["key"] for each in failing} == set(tasks["tasks"][:FAILING])
        ages = Counter(item["_as_of"] for item in cluster.api.lines("/api/latest"))
        print(f"  All {len(expected):,} changes are true. Current items by job: {[*ages.values()]}")


if __name__ == "__main__":
    for part in (documentation, sites):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
