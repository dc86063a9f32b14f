"""No route reads a body before it has checked the token.

Each request says `Expect: 100-continue` and sends no body. The server answers 100 at the moment
that it starts to read one.
"""

import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from fastapi.routing import iter_route_contexts
from starlette.datastructures import State

from crawlplatform.protocol import MB
from scheduler.api.app import ROUTES
from scheduler.dashboard.app import _create_pages
from scheduler.local.eggs import built_in_egg
from scheduler.node.auth import UNCHECKED_BODY_BYTES
from tests.support.cluster import Api, Cluster
from tests.support.raw_http import RawConnection

pytestmark = pytest.mark.servers

CONTINUE = 100


def examples(routes):
    """Return a method and a path for each route."""
    return sorted(
        f"{method} {re.sub('{.*?}', '1', route.path)}"
        for route in iter_route_contexts(routes)
        for method in route.methods
    )


API = examples([route for module in ROUTES for route in module.router.routes])
PAGES = examples(_create_pages(State()).routes)

OPEN = ["GET /health", "GET /livez", "GET /readyz"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def node(cluster):
    return cluster.add_node("node-1")


@pytest.fixture
def status_of(cluster):
    def status_of(route, token, length=1000):
        with RawConnection(cluster.urls[0]) as connection:
            kind = "application/x-www-form-urlencoded" if route in PAGES else "application/json"
            headers = {"Content_Type": kind, "Content_Length": length, "Expect": "100-continue"}
            return connection.send_head(route, token, **headers).read_head().status

    return status_of


@pytest.mark.parametrize("length", [1000, 16 * MB])
def test_every_route_of_the_api_but_health_refuses_a_call_with_no_token(status_of, length):
    assert [route for route in API if status_of(route, "", length) != 401] == OPEN
    assert len(API) > 100


def test_every_route_of_the_api_but_health_refuses_an_unknown_token(status_of):
    statuses = {route: status_of(route, "a-guess") for route in API}

    assert {statuses.pop(route) for route in OPEN} <= {200, 503}
    for route, status in statuses.items():
        is_attempts_own = "/attempts/" in route and not route.endswith("/claim")
        assert status == (409 if is_attempts_own else 401), route


def test_a_read_token_cannot_make_any_route_of_the_api_read_a_body(api, status_of):
    token = api.new_token("read")
    changes = [route for route in API if not route.startswith(("GET", "HEAD"))]

    assert [each for each in changes if status_of(each, token) not in (403, 409)] == [
        "POST /api/logins"
    ]
    assert status_of("POST /api/apply", api.new_token("admin")) == CONTINUE


@pytest.mark.parametrize("token", ["", "a-guess"])
def test_of_the_dashboards_routes_only_the_login_reads_a_strangers_form(status_of, token):
    assert [route for route in PAGES if status_of(route, token) == CONTINUE] == ["POST /login"]
    assert status_of("POST /login", token, length=16 * 1024 + 1) == 413


@pytest.mark.long
def test_a_running_attempts_routes_refuse_any_token_but_its_own(api, node, status_of):
    api.deploy("testbed")
    job_id = api.submit("chatty")
    api.running(job_id, items=1)  # so the scheduler has accepted its own token

    assert status_of(f"POST /protocol/v1/attempts/{job_id}/items?first=0", "a-guess") == 409
    api.call("POST", f"/api/jobs/{job_id}/cancel")


@pytest.mark.parametrize("token", ["", "a-guess"])
@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_node_does_not_store_a_strangers_body(api, node, token):
    with RawConnection(api.node("node-1")["url"]) as connection:
        connection.send_head("POST /addversion.json", token, Content_Length=48 * MB + 1)
        connection.socket.sendall(bytes(48 * MB))  # more than the sockets' buffers hold
        stored = largest_open_file(node.process.pid)
        connection.socket.sendall(b"!")

        assert connection.read_head().status == 401
    assert stored < MB


@pytest.mark.long
def test_a_node_reads_on_once_it_has_accepted_the_token(cluster, api, node):
    through_node = Api([api.node("node-1")["url"]], cluster.token)
    assert len(egg := built_in_egg()) > 2 * UNCHECKED_BODY_BYTES

    assert through_node.deploy("crawlplatform", egg)["status"] == "ok"


def largest_open_file(pid):
    """psutil leaves out deleted files, and so temporary ones."""
    sizes = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            sizes.append(link.stat().st_size)
    return max(sizes)
