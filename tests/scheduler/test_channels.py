import base64
import io
import logging
from datetime import UTC, datetime

import pytest

from crawlplatform.errors import InvalidError
from scheduler.channels import Channel
from scheduler.config import Config
from scheduler.policy.messages import sample_message
from tests.support.ports import spare_port

MESSAGE = sample_message("a test", "http://c/alerts", datetime(2027, 1, 1, tzinfo=UTC))
DISCORD = f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 68}"


@pytest.fixture
def log(caplog):
    """What reaches the root logger, since caplog also listens to those that do not propagate."""
    handler = logging.StreamHandler(stream := io.StringIO())
    caplog.set_level(logging.INFO)
    logging.root.addHandler(handler)
    yield stream
    logging.root.removeHandler(handler)


def channels(text):
    return Config.from_environment({"CRAWL_ALERT_URLS": text}).alert_urls


def test_urls_are_split_at_commas_and_spaces_but_not_within_one():
    mail = "mailto://user:pw@example.com?to=a@example.com,b@example.com"

    found = channels(f" {mail}, http://h/hook\n{DISCORD},http://h/hook,")

    assert [each.url for each in found] == [mail, "http://h/hook", DISCORD]
    assert "pw" not in repr(found) + "".join(each.name for each in found)


@pytest.mark.parametrize(
    "url", ["slack://hunter2", "nosuch://hunter2", "hunter2", "http://h:hunter2"]
)
def test_a_bad_url_is_refused_without_being_shown(url, log):
    with pytest.raises(InvalidError, match="URL 1") as refusal:
        channels(url)

    assert "hunter2" not in str(refusal.value) + log.getvalue()


def test_the_address_that_discord_hands_out_gets_discords_format():
    assert Channel(DISCORD)._service().service_name == "Discord"


def test_a_plain_url_gets_json_and_its_login_as_a_header(receiver):
    error = Channel(receiver.hook.replace("://", "://me:p%40ss@")).send(MESSAGE)

    assert (error, receiver.states(kind="test")) == ("", ["open"])
    assert receiver.hits[0][1]["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_any_other_url_goes_through_apprise(receiver):
    error = Channel(receiver.hook.replace("http", "json")).send(MESSAGE)

    [posted] = receiver.received
    assert (error, posted["title"], posted["message"]) == ("", MESSAGE.title, MESSAGE.text)


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_failure_has_its_cause_and_not_the_url(receiver, scheme, log):
    receiver.status = 404

    refused = Channel(receiver.hook.replace("http", scheme)).send(MESSAGE)
    unreached = Channel(f"{scheme}://127.0.0.1:{spare_port()}/s3cret-path").send(MESSAGE)

    assert "404" in refused
    assert "onnection" in unreached
    assert "s3cret" not in refused + unreached + log.getvalue()
