"""The middleware and the connections, around a small application with small limits."""

import threading
from contextlib import ExitStack
from itertools import repeat
from types import SimpleNamespace

import pytest
import urllib3
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse

from crawlplatform.protocol import MB
from scheduler.api import admission, capacity, connections, errors
from scheduler.api.admission import Admission
from scheduler.api.authentication import Authenticator
from scheduler.api.capacity import Limits
from scheduler.api.connections import HttpConnection
from scheduler.sockets import listen
from scheduler.store.database import Database
from tests.support.raw_http import RawConnection
from tests.support.waiting import MAX_WAIT_SECONDS, until

pytestmark = pytest.mark.servers

SMALL = Limits("small calls", open=2, running=1, max_wait=None)
# More than anyio's default number of threads
WIDE = Limits("wide calls", open=50, running=50)


def build_app(seen):
    app = FastAPI()
    app.add_middleware(Admission, Database("sqlite:///unused.db"), Authenticator([]))
    errors.install(app)

    @app.get("/quick")
    def quick():
        seen.calls.append("quick")

    @app.get("/blocked")
    @app.get("/wide/blocked")
    def blocked():
        seen.calls.append("blocked")
        seen.unblocked.wait(MAX_WAIT_SECONDS)

    @app.get("/endless")
    def endless():
        return StreamingResponse(repeat(bytes(MB)))

    @app.get("/chunks")
    def chunks():
        return StreamingResponse([b"a" * 200_000, b"", b"b"])

    @app.post("/upload")
    async def upload(request: Request):
        seen.calls.append("upload")
        return len(await request.body())

    return app


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(admission, "ALL_LIMITS", {SMALL, WIDE})
    monkeypatch.setattr(admission, "REFUSAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(
        admission, "limits_of", lambda request: WIDE if "wide" in request.url.path else SMALL
    )
    seen = SimpleNamespace(calls=[], unblocked=threading.Event())
    listener = listen("127.0.0.1", 0)
    runner = uvicorn.Server(uvicorn.Config(build_app(seen), http=HttpConnection, log_config=None))
    thread = threading.Thread(target=runner.run, args=([listener],))
    seen.url, seen.state = f"http://127.0.0.1:{listener.getsockname()[1]}", runner.server_state
    thread.start()
    with ExitStack() as stack:
        seen.connect = lambda: stack.enter_context(RawConnection(seen.url))
        seen.send = lambda route, **headers: seen.connect().send_head(route, **headers)
        yield seen
    seen.unblocked.set()
    runner.should_exit = True
    thread.join()


def until_open(server, count):
    until(lambda: len(server.state.tasks) == count, f"{count} open calls", pause=0.01)


def test_a_call_over_the_limit_is_refused_with_the_limit_and_when_to_try_again(server):
    server.send("GET /blocked"), server.send("GET /blocked")
    until_open(server, 2)

    head, message = server.send("GET /quick").read_error()

    assert (head.status, head.headers["Retry-After"]) == (503, "2")
    assert "the limit of 2 open small calls for one token" in message
    assert server.send("GET /quick", token="another").read_head().status == 200


def test_calls_of_one_kind_never_take_the_threads_of_another(server):
    for _ in range(WIDE.running):
        server.send("GET /wide/blocked")
    until(lambda: len(server.calls) == WIDE.running)

    assert server.send("GET /quick").read_head().status == 200


def test_a_read_whose_caller_has_gone_leaves_the_queue_and_never_runs(server):
    blocked = server.send("GET /blocked")
    until(lambda: server.calls)
    queued = server.send("GET /quick")
    until_open(server, 2)

    queued.close()

    until_open(server, 1)
    server.unblocked.set()
    assert (blocked.read_head().status, server.calls) == (200, ["blocked"])


def test_a_reader_that_has_stalled_holds_no_turn_and_nothing_once_it_has_gone(server):
    reader = server.send("GET /endless")
    reader.read_head()

    assert server.send("GET /quick").read_head().status == 200
    reader.close()
    until_open(server, 0)


def test_a_stalled_reader_is_disconnected_in_the_end(server, monkeypatch):
    monkeypatch.setattr(admission, "MAX_READER_STALL_SECONDS", 0.05)

    server.send("GET /endless").read_head()

    until(lambda: not server.state.connections)
    until_open(server, 0)


def test_a_stalled_reader_is_disconnected_when_its_place_is_needed(server, monkeypatch):
    monkeypatch.setattr(capacity, "STALLED_AFTER_SECONDS", 0.05)
    for _ in range(SMALL.open):
        server.send("GET /endless").read_head()

    until(lambda: server.send("GET /quick").read_head().status == 200)

    until_open(server, SMALL.open - 1)


def test_a_stream_arrives_whole(server):
    assert urllib3.request("GET", f"{server.url}/chunks").data == b"a" * 200_000 + b"b"


def test_a_slow_sender_holds_no_turn(server):
    sender = server.send("POST /upload", Content_Length=2)
    sender.socket.sendall(b"a")
    until(lambda: server.calls)

    assert server.send("GET /quick").read_head().status == 200
    sender.socket.sendall(b"b")
    assert sender.read_head().status == 200


def test_a_stalled_sender_is_told_so_and_disconnected(server, monkeypatch):
    monkeypatch.setattr(admission, "MAX_SENDER_STALL_SECONDS", 0.05)
    sender = server.send("POST /upload", Content_Length=2)

    head, message = sender.read_error()

    assert (head.status, "it stalled" in message) == (408, True)
    assert sender.read_until_closed() == 0


@pytest.mark.parametrize("sent", [b"", b"GET /quick HTTP/1.1\r\nHost"])
def test_a_connection_that_sends_no_whole_request_is_closed(server, monkeypatch, sent):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.1)
    connection = server.connect()

    connection.socket.sendall(sent)

    assert connection.read_until_closed() == 0


def test_headers_over_the_limit_are_refused(server):
    connection = server.connect()
    start = b"GET /quick HTTP/1.1\r\nCookie: "

    connection.socket.sendall(start.ljust(connections.MAX_HEAD_BYTES + 1, b"a"))

    head, message = connection.read_error()
    assert (head.status, "over the limit of 128KB" in message) == (431, True)


def test_the_longest_idle_connection_makes_room_for_a_new_one(server, monkeypatch):
    monkeypatch.setattr(connections, "max_connections", lambda: 3)
    busy = server.send("GET /wide/blocked")
    until(lambda: server.calls)
    oldest, newer = server.connect(), server.connect()

    assert server.send("GET /quick").read_head().status == 200

    assert oldest.read_until_closed() == 0
    assert newer.send_head("GET /quick").read_head().status == 200
    server.unblocked.set()
    assert busy.read_head().status == 200
