import pytest

from crawlplatform import client
from crawlplatform.client import MAX_SERVER_ERRORS, Client, persist
from crawlplatform.errors import ConflictError, ServerError, UnavailableError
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
