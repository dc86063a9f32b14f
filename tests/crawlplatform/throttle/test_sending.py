"""A request counts from when it is really sent. The tests check when requests reach the site."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

import pytest

from tests.projects import sending_spiders
from tests.support.runtime import run_spider
from tests.support.sites import page
from tests.support.timed_site import TimedSite

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(params=["local", "redis"])
def env(request):
    if request.param == "local":
        return {}
    (redis := request.getfixturevalue("redis")).wipe()
    return {"CRAWL_REDIS_URL": redis.url}


def crawl(site, folder, env, *, count=3, **args):
    """Fetch pages at one a second, and return how many came back."""
    site.pages = {f"/{number}": page(number) for number in range(count)} | site.pages
    settings = {
        "CRAWL_DOMAINS": {"*": {"rate": "1/s", "concurrency": 8}},
        "DOWNLOAD_VERIFY_CERTIFICATES": False,
        "ROBOTSTXT_OBEY": False,
    }
    args |= {"url": site.url, "count": count}
    folder.mkdir(exist_ok=True)
    path = sending_spiders.__file__
    return len(run_spider(path, "Pages", folder, args=args, settings=settings, **env))


def shortest_gap(site):
    return min(later - earlier for earlier, later in pairwise(site.times()))


def first_call_takes(seconds):
    delays = [seconds]
    return lambda: time.sleep(delays.pop() if delays else 0)


class Tunnel(StreamRequestHandler):
    def handle(self):
        host, port = self.rfile.readline().split()[1].decode().split(":")
        while self.rfile.readline().strip():
            pass
        self.server.before_connecting()
        with socket.create_connection((host, int(port))) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            Thread(target=pipe, args=(upstream, self.connection), daemon=True).start()
            pipe(self.connection, upstream)


def pipe(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


def test_a_request_counts_from_the_end_of_its_tls_handshake(env, tmp_path):
    with closing(TimedSite(https=True)) as site:
        site.before_handshake = first_call_takes(1.4)

        assert crawl(site, tmp_path, env) == 3
        assert shortest_gap(site) >= 1


def test_a_request_whose_connection_outlasts_its_place_waits_for_a_new_one(env, tmp_path):
    with (
        closing(TimedSite(https=True)) as site,
        ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy,
    ):
        proxy.daemon_threads, proxy.before_connecting = True, first_call_takes(6.2)
        Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        env |= {"https_proxy": f"http://127.0.0.1:{proxy.server_address[1]}", "no_proxy": ""}

        items = crawl(site, tmp_path, env)
        proxy.shutdown()

        assert items == 3
        assert shortest_gap(site) > 0.6  # the proxy's threads add delays of their own


def test_a_job_that_stalls_with_a_permit_keeps_to_the_rate_beside_another(redis, tmp_path):
    redis.wipe()
    env = {"CRAWL_REDIS_URL": redis.url}
    with closing(TimedSite()) as site, ThreadPoolExecutor() as pool:
        stalling = pool.submit(crawl, site, tmp_path / "a", env, count=2, block=6.5)

        assert (crawl(site, tmp_path / "b", env, count=6), stalling.result()) == (6, 2)
        assert shortest_gap(site) >= 1


def test_a_request_that_is_repeated_after_a_hang_up_counts_twice(env, tmp_path):
    with closing(TimedSite()) as site:
        replies = iter([None, page("again")])  # no reply is an error, which closes the connection
        site.pages["/1"] = lambda: next(replies)

        assert crawl(site, tmp_path, env) == 3
        assert (site.paths().count("/1"), shortest_gap(site) >= 1) == (2, True)
