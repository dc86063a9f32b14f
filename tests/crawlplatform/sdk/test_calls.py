"""The client against schedulers that fail."""

import json
from contextlib import closing

import pytest

from crawlplatform import Client
from crawlplatform.errors import ConflictError, NotFoundError, ServerError, UnavailableError
from crawlplatform.sdk import calls
from crawlplatform.sdk import client as sdk
from tests.support.ports import spare_port
from tests.support.raw_site import RawSite

pytestmark = pytest.mark.servers

LATEST = "/api/latest?schedules=%2A&strict=False"
JOB = dict.fromkeys(["id", "project", "spider", "schedule", "reason", "message"], "j") | {
    "state": "succeeded",
    "complete": True,
    "items": 3,
    "as_of": "2027-01-01T00:00:00Z",
    "finished_at": None,
}


def answer(data, status=200):
    body = json.dumps(data).encode()
    head = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def download(*numbers, is_cut=False):
    body = b"".join(b'{"n": %d}\n' % number for number in numbers) + b'{"n":' * is_cut
    head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
    return head + b"%x\r\n%s\r\n" % (len(body), body) + (b"" if is_cut else b"0\r\n\r\n")


def in_turn(*replies):
    each = iter(replies)
    return lambda _: next(each)


def numbers(rows):
    return [row["n"] for row in rows]


DOWN = answer({"message": "the database is down"}, 503)


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setattr(calls, "MAX_PAUSE_SECONDS", 0)
    with closing(RawSite()) as site:
        site.replies["/api/whoami"] = answer({})
        site.replies["/api/jobs/j"] = answer(JOB)
        site.replies["/api/latest/summary?schedules=%2A"] = answer({"warnings": []})
        yield site


@pytest.fixture
def client(scheduler):
    """The first of its two schedulers is down."""
    return Client([f"http://127.0.0.1:{spare_port()}", scheduler.url], "token")


def test_a_jobs_items_resume_where_the_download_was_cut(scheduler, client):
    scheduler.replies["/api/jobs/j/items?offset=0"] = download(0, 1, is_cut=True)
    scheduler.replies["/api/jobs/j/items?offset=2"] = in_turn(DOWN, download(2))

    assert numbers(client.job("j").items()) == [0, 1, 2]


def test_items_that_expire_during_a_download_are_not_left_out_silently(scheduler, client):
    scheduler.replies["/api/jobs/j/items?offset=0"] = download(0, is_cut=True)
    scheduler.replies["/api/jobs/j/items?offset=1"] = download(2)

    with pytest.raises(ConflictError, match="had 3 items and 2 arrived"):
        list(client.job("j").items())


def test_any_other_download_starts_again_and_gives_each_row_once(scheduler, client):
    cuts = [download(0, 1, is_cut=True), download(0, is_cut=True), download(0, 1, 2, is_cut=True)]
    scheduler.replies[LATEST] = in_turn(*cuts, download(0, 1, 2, 3))

    assert numbers(client.latest()) == [0, 1, 2, 3]


@pytest.mark.parametrize("second", [download(0, 7, 2), download(0)])
def test_old_and_new_data_are_never_mixed(scheduler, client, second):
    scheduler.replies[LATEST] = in_turn(download(0, 1, is_cut=True), second)

    with pytest.raises(ConflictError, match="the data changed"):
        list(client.latest())


def test_a_download_that_never_gets_further_is_given_up(scheduler):
    scheduler.replies[LATEST], got = download(0, is_cut=True), []

    with pytest.raises(UnavailableError, match="cut short"):
        got.extend(Client(scheduler.url, "token", retry_for=0.05).latest())
    assert numbers(got) == [0]


def test_a_page_that_is_not_the_schedulers_is_reported(scheduler, client):
    scheduler.replies[LATEST] = b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n<html>\n"

    with pytest.raises(ServerError, match="not JSON"):
        list(client.latest())


def test_an_outage_is_waited_out_and_a_refusal_is_not(scheduler, client):
    scheduler.replies["/api/jobs/j"] = in_turn(DOWN, DOWN, answer(JOB))

    assert client.job("j").complete
    with pytest.raises(NotFoundError):
        client.job("other")


def test_a_submission_is_repeated_with_the_same_id(client, monkeypatch):
    sent = []

    def call(method, path, body):
        sent.append(body)
        if len(sent) == 1:
            raise UnavailableError("no answer")
        return JOB

    monkeypatch.setattr(client._calls.http, "call", call)
    client.run("shop", tasks=range(2))

    assert sent[0] == sent[1]
    assert (len(sent[0]["id"]), sent[0]["tasks"]) == (16, [0, 1])


def test_a_schedule_is_not_run_again_after_a_call_that_may_have_arrived(scheduler, client):
    scheduler.replies["/api/schedules/s/run"] = DOWN

    with pytest.raises(UnavailableError):
        client.run_schedule("s")
    assert scheduler.targets().count("/api/schedules/s/run") == 1


def test_a_followed_feed_outlasts_any_outage(scheduler, monkeypatch):
    def page(cursor, *items):
        return answer(
            {"results": [{"cursor": cursor, "item": {"n": n}} for n in items], "next": cursor}
        )

    monkeypatch.setattr(sdk, "FEED_POLL_SECONDS", 0)
    scheduler.replies["/api/schedules/s/feed"] = page("a", 0)
    scheduler.replies["/api/schedules/s/feed?cursor=a"] = in_turn(page("a"), DOWN, page("b", 1))

    feed = Client(scheduler.url, "token", retry_for=0).feed("s", follow=True)

    assert [next(feed), next(feed)] == [{"n": 0, "_cursor": "a"}, {"n": 1, "_cursor": "b"}]
