"""deploy/nginx, served by real nginx."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from crawlplatform.protocol import MB
from tests.support.cluster import Cluster
from tests.support.deployed import Nginx
from tests.support.ports import spare_port
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


class Upstream(BaseHTTPRequestHandler):
    """Echoes the request. The reply to a GET ends only when the test lets it."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        line = json.dumps(dict(self.headers)).encode() + b"\n"
        self.reply(line, length=len(line) + 1)
        self.server.may_end.wait()
        self.wfile.write(b"\n")

    def do_PUT(self):
        size = left = int(self.headers["Content-Length"])
        self.server.upload_began.set()
        while left and (chunk := self.rfile.read(min(left, MB))):
            left -= len(chunk)
        self.reply(body := str(size - left).encode(), length=len(body))

    def reply(self, body, length):
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        server.may_end, server.upload_began = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.may_end.set()
        server.shutdown()


@pytest.fixture
def nginx(upstream):
    with Nginx([upstream.server_port]) as nginx:
        yield nginx


def test_nginx_accepts_the_file_without_a_warning(nginx):
    done = subprocess.run([*nginx.command(), "-t"], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "[warn]" not in done.stderr


def test_a_stream_arrives_before_it_ends_and_the_scheduler_learns_the_public_address(nginx):
    reply = nginx.http.request("GET", f"{nginx.url}/api/jobs/1/log", preload_content=False)

    headers = json.loads(reply.read1())
    assert f"{headers['X-Forwarded-Proto']}://{headers['Host']}" == nginx.url


def test_the_largest_list_of_tasks_passes_without_being_held_back(nginx, upstream):
    def body():
        yield bytes(MB)
        assert upstream.upload_began.wait(60)
        yield from [bytes(MB)] * 511

    length = {"Content-Length": str(512 * MB)}
    reply = nginx.http.request("PUT", f"{nginx.url}/api/lists/all", body=body(), headers=length)

    assert reply.json() == 512 * MB


def test_plain_http_is_sent_to_https(nginx):
    reply = nginx.http.request("GET", f"http://127.0.0.1:{nginx.plain_port}/jobs?state=failed")

    assert reply.headers["Location"] == "https://127.0.0.1/jobs?state=failed"


def test_a_link_with_a_token_reaches_no_log_even_with_the_schedulers_down():
    with Nginx([spare_port()]) as nginx:
        link = f"{nginx.url}/login?token=hunter2"
        assert nginx.http.request("GET", link, headers={"Referer": link}).status == 502

        until(lambda: '"GET /login" 502' in nginx.access_log.read_text(), "the access log")
        assert "hunter2" not in nginx.access_log.read_text() + nginx.error_log.read_text()


def test_a_node_and_crawlctl_work_through_it_and_outlast_a_replica(tmp_path, site):
    with Cluster(tmp_path, schedulers=2) as cluster, Nginx(cluster.ports) as nginx:
        through = {"CRAWL_URL": nginx.url, "SSL_CERT_FILE": str(nginx.certificate)}
        cluster.add_node("remote", **through)
        cluster.api.deploy("bookshop")
        cluster.schedulers[0].kill()

        login = {"Authorization": f"Bearer {cluster.token}", "Origin": nginx.url}
        for number in range(4):
            request = {"name": f"reader-{number}", "role": "read"}
            reply = nginx.http.request(
                "POST", f"{nginx.url}/api/tokens", json=request, headers=login
            )
            assert reply.status == 201, reply.data
        job = ["books", "--project", "bookshop", "-a", f"url={site.chain(3)}", "--wait", "--json"]
        done = cluster.crawlctl("run", *job, **through)

        assert done.returncode == 0, done.stdout + done.stderr
        assert json.loads(done.stdout)["items"] == 3
