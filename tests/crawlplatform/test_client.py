import io

import pytest

from crawlplatform import client
from crawlplatform.client import MAX_SERVER_ERRORS, Client, persist
from crawlplatform.errors import BusyError, ConflictError, ServerError, UnavailableError
from tests.support.ports import spare_port
from tests.support.sites import Reply

pytestmark = pytest.mark.servers


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(client, "MAX_PAUSE_SECONDS", 0)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply("Internal Server Error", 500), ServerError),
        (Reply("<html>Log in to the Wi-Fi</html>"), ServerError),
        (Reply("<html>Bad Gateway</html>", 502), UnavailableError),
        (Reply('{"message": "the database is down"}', 503), UnavailableError),
        (Reply('{"message": "replaced"}', 409), ConflictError),
    ],
)
def test_a_bug_is_told_apart_from_an_outage_and_a_refusal(site, reply, error):
    site.pages["/call"] = reply

    with pytest.raises(error):
        Client([site.url], "token").call("POST", "/call")


def test_a_replica_that_is_down_does_not_hide_a_bug_in_another(site):
    site.pages["/call"] = Reply(status=500)

    with pytest.raises(ServerError):
        Client([site.url, f"http://127.0.0.1:{spare_port()}"], "token").get("/call")


def test_an_outage_is_waited_out_and_a_bug_is_not(site):
    replies = [Reply(status=503)] * 2 * MAX_SERVER_ERRORS + [Reply(status=500), Reply("7")]
    site.pages |= {"/outage": iter(replies).__next__, "/bug": Reply(status=500)}
    scheduler = Client([site.url], "token")

    assert persist(lambda: scheduler.get("/outage")) == 7
    with pytest.raises(ServerError):
        persist(lambda: scheduler.get("/bug"))
    assert site.paths().count("/bug") == MAX_SERVER_ERRORS


BUSY = Reply('{"message": "the scheduler is busy"}', 503, {"Retry-After": 0})


def test_a_refused_call_is_repeated_even_if_it_must_happen_only_once(site):
    site.pages["/call"], notes = iter([BUSY, BUSY, Reply("7")]).__next__, []
    scheduler = Client([site.url], "token", on_busy=notes.append)

    assert scheduler.call("POST", "/call", once=True) == 7
    assert (len(site.hits), list(map(str, notes))) == (3, ["the scheduler is busy"])


def test_a_file_is_sent_from_its_start_after_a_refusal(site):
    replies, body, positions = iter([BUSY, Reply("7")]), io.BytesIO(b"abc"), []
    site.pages["/call"] = replies.__next__
    scheduler = Client([site.url], "token", on_busy=lambda _: positions.append(body.tell()))

    scheduler.send("POST", "/call", body=body)

    assert positions == [0]


def test_a_refused_call_goes_to_the_next_replica_at_once(site):
    site.pages["/busy/call"] = Reply(status=503, headers={"Retry-After": 3600})
    site.pages["/free/call"] = Reply("7")
    scheduler = Client([f"{site.url}/busy", f"{site.url}/free"], "token")

    assert scheduler.call("POST", "/call", once=True) == 7


def test_a_refusal_is_raised_if_waiting_would_outlast_the_timeout(site):
    site.pages["/call"] = Reply('{"message": "the limit of 2"}', 503, {"Retry-After": 3600})

    with pytest.raises(BusyError, match="the limit of 2"):
        Client([site.url, f"http://127.0.0.1:{spare_port()}"], "token").get("/call")


def test_a_call_that_may_have_had_its_effect_is_not_repeated(site):
    site.pages |= {"/busy/call": BUSY, "/broken/call": Reply('{"message": "it is down"}', 503)}
    scheduler = Client([f"{site.url}/busy", f"{site.url}/broken"], "token")

    with pytest.raises(UnavailableError, match="it is down"):
        scheduler.call("POST", "/call", once=True)
    assert site.paths() == ["/busy/call", "/broken/call"]
