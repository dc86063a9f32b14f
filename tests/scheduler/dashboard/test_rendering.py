"""The templates' filters, the charts, and the conversion between a form and a spec."""

from datetime import UTC, datetime, timedelta

import pytest

from crawlplatform.errors import InvalidError
from scheduler.dashboard import charts, formats
from scheduler.dashboard.schedule_form import fields_of, spec_of
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import State

NOW = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "spec",
    [
        {"cron": "0 9 * * 1-5", "timezone": "Europe/Berlin", "args": {"url": "http://x/?a=b"}},
        {"every": "15m", "alert_after": 0, "alert_gaps": False, "fresh_within": "1h"},
        {
            "after": "other",
            "catch_up": "all",
            "args": {"two": "li\nnes", "padded": " x ", "no": ""},
        },
        {"every": "1h", "checks": {"fields": {"é": 0.5}}, "key": ["a", "b"], "resume": False},
        {"every": "1h", "settings": {"X": {"y": [None]}}, "tasks": ["1"], "secrets": ["S"]},
    ],
)
def test_a_schedule_survives_a_round_trip_through_its_form(spec):
    spec = ScheduleSpec(spider="shop", **spec)
    sent = {name: text.replace("\n", "\r\n") for name, text in fields_of(spec).items()}

    assert spec_of(sent) == spec


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({"args": "url"}, "name=value"),
        ({"rest": "{"}, "not valid JSON"),
        ({"rest": "[]"}, "JSON object"),
        ({"rest": '{"cron": "* * * * *"}'}, "cron: it has a field"),
        ({"rest": '{"args": {}}', "args": "a=b"}, "keep one"),
        ({"timing": "spider"}, "choose cron"),
    ],
)
def test_an_ambiguous_or_malformed_form_is_refused(typed, expected):
    with pytest.raises(InvalidError, match=expected):
        spec_of({"timing": "every", "when": "1h"} | typed)


def test_only_http_urls_become_links():
    for text in ("javascript:alert(1)", " http://x", "data:text/html,x", "//x", "/api/tokens"):
        assert type(formats.scraped(text)) is str
    assert 'href="http://x/&#34;&gt;&lt;b&gt;"' in formats.scraped('http://x/"><b>')


def test_backticks_in_a_message_become_code_and_its_html_is_escaped():
    assert formats.sentence("use `<b>` or <i>") == "Use <code>&lt;b&gt;</code> or &lt;i&gt;."
    assert formats.sentence("price is empty.") == "price is empty."


def test_a_chart_of_only_the_newest_jobs_starts_at_the_oldest_of_them():
    ended = [(NOW, State.FAILED, 5), (NOW - timedelta(minutes=1), State.SUCCEEDED, 7)]

    some, every = (charts.throughput(ended, NOW, is_complete=flag) for flag in (False, True))

    assert (some.since, every.since) == (ended[1][0], NOW - charts.MIN_SPAN)
    assert (some.bars[0].succeeded, some.bars[-1].failed, some.items) == (1, 1, 7)
