from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.errors import InvalidError
from scheduler.policy.timing import CronTrigger, IntervalTrigger

NY = "America/New_York"
moments = st.datetimes(datetime(2026, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
zones = st.sampled_from(["UTC", NY, "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"])


def at(text):
    return datetime.fromisoformat(f"2027-{text}Z")


@pytest.mark.parametrize(
    ("line", "zone", "after", "expected"),
    [
        pytest.param("0 9 * * 0", "UTC", "01-01T10:00", "01-03T09:00 01-10T09:00", id="sunday"),
        pytest.param("0 9 * * 7", "UTC", "01-01T10:00", "01-03T09:00 01-10T09:00", id="seven"),
        pytest.param("0 9 * * 1-5", "UTC", "01-01T10:00", "01-04T09:00 01-05T09:00", id="weekdays"),
        pytest.param("0 9 13 * fri", "UTC", "01-08T10:00", "01-13T09:00 01-15T09:00", id="either"),
        pytest.param("@hourly", "UTC", "01-01T10:00", "01-01T11:00 01-01T12:00", id="nickname"),
        pytest.param("0 0 * * *", NY, "03-13T12:00", "03-14T05:00 03-15T04:00", id="short day"),
        pytest.param("30 2 * * *", NY, "03-13T12:00", "03-14T07:00 03-15T06:30", id="missing hour"),
        pytest.param("30 1 * * *", NY, "11-06T12:00", "11-07T05:30 11-08T06:30", id="doubled hour"),
        pytest.param("30 1 * * *", NY, "11-07T06:10", "11-08T06:30", id="from its second pass"),
        pytest.param("0 * * * *", NY, "11-07T04:30", "11-07T05:00 11-07T06:00", id="but hourly"),
    ],
)  # fmt: skip
def test_cron_fires_as_real_cron_does(line, zone, after, expected):
    wanted = [at(text) for text in expected.split()]

    assert list(islice(CronTrigger(line, zone).times_after(at(after)), len(wanted))) == wanted


@pytest.mark.parametrize(
    ("line", "zone", "words"),
    [
        ("61 * * * *", "UTC", "cron: .* bad minute; use 0-59"),
        ("0 0 30 2 *", "UTC", "cron: .* bad day-of-month"),
        ("0 0 */31 2 1#2", "UTC", "never comes"),
        ("* * * * * *", "UTC", "five fields"),
        ("@reboot", "UTC", "five fields"),
        ("0 9 * * *", "Mars/Olympus", "timezone: 'Mars/Olympus' is unknown"),
        ("0 9 * * *", "Europe/Berlni", "'Europe/Berlin'"),
        ("0 9 * * *", "../../etc/passwd", "unknown"),
    ],
)
def test_the_error_for_a_bad_line_or_zone_says_how_to_fix_it(line, zone, words):
    with pytest.raises(InvalidError, match=words):
        CronTrigger(line, zone)


@given(st.lists(st.text("0123456789*/,-#LWmonja", min_size=1, max_size=5), min_size=5, max_size=5))
def test_any_line_is_either_refused_clearly_or_fires(fields):
    try:
        cron = CronTrigger(" ".join(fields))
    except InvalidError:
        return
    assert cron.next_after(at("01-01T00:00")) > at("01-01T00:00")


@given(moments, zones, st.integers(0, 23), st.integers(0, 59))
def test_a_daily_line_fires_once_on_every_local_day(after, zone, hour, minute):
    times = islice(CronTrigger(f"{minute} {hour} * * *", zone).times_after(after), 400)

    days = [time.astimezone(ZoneInfo(zone)).date() for time in times]

    assert {later - earlier for earlier, later in pairwise(days)} == {timedelta(days=1)}


@given(moments, st.integers(1, 10**6))
def test_an_interval_gives_the_same_times_whenever_it_is_asked(after, seconds):
    first, second = islice(IntervalTrigger(timedelta(seconds=seconds)).times_after(after), 2)

    assert first.timestamp() % seconds == 0
    assert after < first <= after + timedelta(seconds=seconds) == after + (second - first)
