from datetime import timedelta

import pytest

from scheduler.policy.clock_steps import ClockReading, step_between
from tests.support.store_driver import START


@pytest.mark.parametrize(
    ("shown", "answered_at", "step"),
    [(1, 1, 0), (1.9, 1, 0), (3601, 1, 3600), (-3599, 1, -3600), (1, 60, 0), (60, 60, 0)],
    ids=["steady", "drift", "forward", "back", "slow answer", "slow question"],
)
def test_a_step_is_what_the_monotonic_clock_does_not_explain(shown, answered_at, step):
    later = ClockReading(START + timedelta(seconds=shown), 1, answered_at)

    assert step_between(ClockReading(START, 0, 0), later) == timedelta(seconds=step)
