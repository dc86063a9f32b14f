"""The templates' filters, the charts, and the conversion between a form and a spec."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from crawlplatform.errors import InvalidError
from scheduler.dashboard import charts, formats, paging
from scheduler.dashboard.job_tabs import ItemTable
from scheduler.dashboard.rendering import templates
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
        ({"spider": "shop", "timezone": "Europe/Berlin"}, "timezone has no effect on every"),
        ({"args": "url=a\nurl = b"}, "args: 'url' is given 2 times"),
        ({"rest": '{"settings": {"A": 1, "A": 2}}'}, "'A' is given 2 times"),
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


@pytest.mark.parametrize(
    ("share", "shown"),
    [
        (1, "100%"),
        (1177 / 1180, "99.7%"),
        (1 - 1e-9, "99.9%"),
        (0.99, "99%"),
        (0.004, "<1%"),
        (0, "0%"),
    ],
)
def test_a_share_is_all_or_nothing_only_if_it_is_exactly_that(share, shown):
    assert formats.FILTERS["percent"](share) == shown


def test_a_next_time_has_its_weekday_and_its_schedules_zone():
    shown = formats.upcoming(NOW + timedelta(days=3, hours=8), NOW, "Europe/Berlin")

    assert shown.startswith("Mon, Jan 4, 09:00:00 CET ")
    assert 'data-offset="60"' in shown


def test_shortened_versions_of_a_url_still_link_to_the_whole_urls():
    urls = [f"http://x/{'a' * 200}/{end}" for end in ("old", "new")]

    old, new = formats.versions(urls, 60)

    assert (f'href="{urls[0]}"' in old, old.endswith("/old</a>"), new.endswith("/new</a>")) == (
        True,
    ) * 3


def test_paging_back_visits_the_same_pages_and_then_the_first():
    visited = [{}]
    for number in range(300):
        links = paging.neighbours(visited[-1], "cursor", f"key {number}")
        visited.append({name: value for name, value in links.next.items() if value})
    cursors, query = [], visited[-1]
    while previous := paging.neighbours(query, "cursor", None).previous:
        cursors.append(
            (query := {name: value for name, value in previous.items() if value}).get("cursor")
        )

    assert len(cursors) > 100
    assert cursors == [f"key {298 - back}" for back in range(len(cursors) - 1)] + [None]
    assert max(len(str(each)) for each in visited) < 1600


@pytest.mark.parametrize("trail", ["7", "{", "[" * 1400, "null"])
def test_a_damaged_trail_leads_back_to_the_first_page(trail):
    links = paging.neighbours({"cursor": "9", "cursor_trail": trail}, "cursor", None)

    assert links.previous == links.first


@pytest.mark.parametrize("is_installed", [True, False])
def test_parquet_is_offered_only_with_pyarrow(monkeypatch, is_installed):
    if not is_installed:
        monkeypatch.setitem(sys.modules, "pyarrow", None)
    table = ItemTable(columns=[], hidden_columns=0, rows=[(0, {})], next=None)
    values = {"job": {"id": "x", "tasks_recovered": 0}, "request": {"query_params": {}}}

    page = templates.get_template("job_items.html").render(values, content=table)

    assert ("CSV" in page, "Parquet" in page) == (True, is_installed)
