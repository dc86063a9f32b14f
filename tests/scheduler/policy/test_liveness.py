from dataclasses import replace
from datetime import UTC, datetime, timedelta

from scheduler.policy.liveness import (
    AttemptActivity,
    LivenessClock,
    heartbeat_interval,
    reason_to_give_up,
    reason_to_stop,
    report_interval,
)
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Reason

NOW = datetime(2027, 1, 1, tzinfo=UTC)
SPEC = JobSpec(spider="any", timeout="1h")


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


HEALTHY = AttemptActivity(
    "n", ago(900), ago(1), ago(1), loading=False, reported=False, stop_requested_at=None
)


def reason(*, steady_for=10**6, lost_after=60, **changes):
    activity = replace(HEALTHY, **changes)
    clock = LivenessClock(NOW, ago(steady_for), timedelta(seconds=lost_after))
    verdict = reason_to_give_up(activity, clock) or reason_to_stop(SPEC, activity, clock)
    return verdict and verdict.reason


def test_lost_stalled_and_timeout_are_told_apart():
    assert reason() is None
    assert reason(last_contact_at=ago(61), progressed_at=ago(700)) == Reason.LOST
    assert reason(progressed_at=ago(602)) == Reason.STALLED
    assert reason(started_at=ago(3601)) == Reason.TIMEOUT


def test_an_outage_is_not_held_against_an_attempt():
    away = {"last_contact_at": ago(5000), "progressed_at": ago(5000), "started_at": ago(6000)}

    assert reason(steady_for=59, **away) is None
    assert reason(steady_for=61, **away) == Reason.LOST
    assert reason(steady_for=5, progressed_at=ago(800)) is None


def test_a_process_gets_time_to_load():
    assert reason(lost_after=3, last_contact_at=ago(10), loading=True) is None
    assert reason(lost_after=3, last_contact_at=ago(21), loading=True) == Reason.LOST


def test_an_attempt_that_ignores_a_stop_request_is_lost_despite_its_heartbeats():
    assert reason(stop_requested_at=ago(15)) is None
    assert reason(stop_requested_at=ago(21)) == Reason.LOST


def test_a_large_fleet_reports_less_often_but_well_within_the_limits_on_silence():
    sizes, lost_after = (1, 25, 50, 1000), timedelta(seconds=60)

    assert [report_interval(each).total_seconds() for each in sizes] == [1, 1, 2, 3]
    assert [report_interval(each, is_idle=True).total_seconds() for each in sizes] == [2, 2, 2, 3]
    beats = [heartbeat_interval(lost_after, attempts) for attempts in (1, 20, 40, 1000)]
    assert [each.total_seconds() for each in beats] == [2, 2, 4, 6]
    assert heartbeat_interval(timedelta(seconds=5), 1000) == timedelta(seconds=1)
