import pytest

from crawlplatform import client
from crawlplatform.attempt.heartbeat import HeartbeatSender
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.errors import ServerError
from crawlplatform.protocol import PREFIX, Launch, Report
from crawlplatform.rules.domain_rules import Rules
from tests.support.sites import Reply

pytestmark = pytest.mark.servers


@pytest.fixture
def launch(site, monkeypatch):
    monkeypatch.setattr(client, "MAX_SERVER_ERRORS", 1)
    return Launch.model_construct(
        urls=[site.url],
        token="token",
        attempt_id="a",
        job_id="j",
        heartbeat_seconds=0.05,
        bot_name="bot",
        rules=Rules(),
        user_agents=[],
        allow_networks=[],
    )


def test_heartbeats_go_on_after_replies_that_cannot_be_read(site, launch, caplog):
    bad = [Reply("<html>"), Reply(""), Reply('{"rules": "hunter2"}'), Reply(status=500)]
    good, refusal = Reply('{"rules": {"revision": 7}}'), Reply('{"message": "replaced"}', 409)
    replies = [*bad, good]

    def answer():  # the refusal comes only once the good reply has had its effect
        if sender.config.rules.revision == 7:
            return refusal
        return replies.pop(0) if len(replies) > 1 else good

    site.pages[f"{PREFIX}/attempts/a/heartbeat"] = answer
    sender = HeartbeatSender(scheduler := SchedulerClient(launch), launch)

    sender.send_until_stopped()

    assert (replies, scheduler.stop_reason) == ([good], "replaced")
    assert ("A heartbeat failed" in caplog.text, "hunter2" in caplog.text) == (True, False)


def test_waiting_for_the_archive_is_not_a_stall(launch):
    sender = HeartbeatSender(SchedulerClient(launch), launch)
    assert sender._message().progress == sender._message().progress

    sender.archive_outage = lambda: "the archive has a full disk"

    assert sender._message().progress < sender._message().progress


def test_a_write_that_keeps_failing_stops_the_attempt(site, launch):
    site.pages[f"{PREFIX}/attempts/a/finish"] = Reply(status=500)
    scheduler = SchedulerClient(launch)

    with pytest.raises(ServerError):
        scheduler.finish(Report())

    assert (scheduler.stopped.is_set(), "HTTP 500" in scheduler.stop_reason) == (True, True)
