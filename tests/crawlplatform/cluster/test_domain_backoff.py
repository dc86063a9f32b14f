from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.cluster.domain_backoff import BackoffState, next_step, parse_retry_after

NOW = datetime(2027, 1, 1, 12, tzinfo=UTC)


def steps(*statuses):
    state, found = BackoffState(), []
    for status in statuses:
        found.append(next_step(state, status))
        state = found[-1].state
    return found


def test_refusals_lengthen_the_pause_until_a_request_succeeds():
    assert [each.pause for each in steps(429, 503, 429, 404, 429)] == [1, 2, 4, 0, 1]


def test_retry_after_is_obeyed_up_to_an_hour():
    assert [next_step(BackoffState(), 429, seconds).pause for seconds in (5, 10**9)] == [5, 3600]


def test_the_rate_recovers_gradually():
    slowdowns = [each.state.slowdown for each in steps(429, 429, *[200] * 10)]

    assert slowdowns[1] == 4
    assert slowdowns[1:] == sorted(slowdowns[1:], reverse=True)
    assert slowdowns[3] > 2
    assert slowdowns[-1] == 1


def test_pauses_after_server_failures_grow():
    assert [each.pause for each in steps(None, 500)] == [10, 20]


@pytest.mark.parametrize(
    ("value", "date", "seconds"),
    [
        (" 120 ", "", 120),
        ("Fri, 01 Jan 2027 12:00:30 GMT", "", 30),
        ("Fri, 01 Jan 2027 15:00:30 GMT", "Fri, 01 Jan 2027 15:00:00 GMT", 30),
        ("Fri Jan  1 12:00:30 2027", "", 30),
        ("Fri, 01 Jan 2027 11:00:00 GMT", "", None),
        ("-5", "", None),
        ("nan", "", None),
        ("soon", "", None),
    ],
)
def test_retry_after_may_be_seconds_or_a_date(value, date, seconds):
    assert parse_retry_after(value, date=date, now=NOW) == seconds


@given(
    st.lists(st.tuples(st.sampled_from([200, 429, 500, None]), st.text("0123456789.einf:, GMTJa")))
)
def test_pause_and_slowdown_stay_in_bounds_for_any_responses(responses):
    state = BackoffState()
    for status, header in responses:
        step = next_step(state, status, parse_retry_after(header, date=header, now=NOW))
        state = step.state
        assert 0 <= step.pause <= 3600
        assert 1 <= state.slowdown <= 16
