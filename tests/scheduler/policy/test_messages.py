import re
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.alerts import WatchedItem
from scheduler.policy.messages import (
    MAX_WAITING_WATCHES,
    AlertEvent,
    compose,
    count_for_one_message,
)

AT = datetime(2027, 1, 1, 8, 30, tzinfo=UTC)
PINGS = ["@everyone", "<!channel>", "<@U123>", "<@&1>", "[x](http://a)", "`", "\nAlert at", "\x1b"]
scraped = st.lists(st.sampled_from(PINGS) | st.text(max_size=300), max_size=6).map("".join)


def event(title="prices has failed", cause="Because.", state="open"):
    words = {"title": title, "cause": cause, "state": state}
    return AlertEvent(id="a", kind="failing", subject="s", at=AT, link="http://c/jobs/1", **words)


def test_an_alert_has_its_time_its_cause_and_its_link():
    message = compose([event()], "http://c/alerts")

    assert message.title == "prices has failed"
    assert message.text == (
        "Alert at 2027-01-01 08:30:00 UTC: prices has failed.\nBecause.\nhttp://c/jobs/1"
    )


def test_open_alerts_come_before_recoveries():
    message = compose([event("good", state="recovered"), event("bad")], "")

    assert (message.title, message.tone) == ("bad, and 1 more", "failure")
    assert message.text.index("bad") < message.text.index("good")


@given(st.lists(scraped, min_size=1, max_size=30))
def test_no_text_can_ping_forge_a_line_or_overflow_a_message(causes):
    message = compose([event(cause=cause) for cause in causes], "http://c/alerts")

    assert not re.search(r"[@<`\x1b]|\]\(", message.text + "".join(a.cause for a in message.alerts))
    assert len(message.title + message.text) < 2000
    listed = len(
        re.findall("^Alert at 2027-01-01 08:30:00 UTC: prices", message.text, re.MULTILINE)
    )
    more = re.search(r"\n\nAnd (\d+) more: http://c/alerts$", message.text)
    assert listed + int(more[1] if more else 0) == len(causes) == len(message.alerts)


def test_an_alert_that_is_only_closed_is_not_called_recovered():
    opening = event()
    message = compose([opening.closed("prices has been paused", opening.at)], "")

    assert (message.alerts[0].state, message.tone) == ("closed", "info")
    assert message.text.startswith("Closed at ")
    assert "recovered" not in message.model_dump_json().lower()


def watch_event(key="@scope/pkg"):
    item = WatchedItem(key=key, change="new", name=None, url=None, chart=None, fields=[])
    return event().model_copy(update={"kind": "watch", "count": 1, "items": [item]})


def test_a_program_gets_an_items_key_as_it_is_and_a_chat_does_not():
    message = compose([watch_event()], "")

    assert message.alerts[0].items[0].key == "@scope/pkg"
    assert "@" not in message.text


def test_incidents_never_wait_and_watches_do_until_too_many_are_waiting():
    incidents, watch = [event()] * 50, watch_event()

    assert count_for_one_message([*incidents, watch]) == 50
    assert count_for_one_message([watch] * MAX_WAITING_WATCHES) < 50
    assert count_for_one_message([watch] * (MAX_WAITING_WATCHES + 1)) > MAX_WAITING_WATCHES
