import math
import random
from datetime import timedelta

import pytest

from scheduler.policy.fill_rates import FillRates
from scheduler.policy.specs import JobSpec
from tests.support.histories import Schedule

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def alarms(schedule, counts, filled=None):
    """Return the problems by the number of the run."""
    runs = (
        FillRates(items=round(items), filled={"price": round(prices)})
        for items, prices in zip(counts, filled or counts, strict=True)
    )
    return {number: found for number, found in enumerate(map(schedule.judge, runs)) if found}


def falling(rate, runs):
    return [1000] * 5 + [1000 * (1 - rate) ** number for number in range(runs)]


@pytest.mark.parametrize(
    ("every", "rate", "runs"),
    [(HOUR / 60, 0.03, 25), (HOUR, 0.01, 65), (HOUR, 0.003, 200), (DAY, 0.025, 30)],
)
def test_a_slow_decline_fails_every_run_from_about_six_tenths_on(every, rate, runs):
    counts = falling(rate, runs)

    found = alarms(Schedule(every), counts)

    assert 520 < counts[first := min(found)] < 600
    assert list(found) == list(range(first, len(counts)))
    assert found[first][0].startswith(
        f"the number of items has slowly fallen to {counts[first]:.0f}, from 1,000 at 2027-01-0"
    )


def test_a_slow_decline_in_a_fields_fill_rate_is_caught():
    found = alarms(Schedule(), [1000] * 65, falling(0.01, 60))

    assert found[min(found)][0].startswith("the share of items with price has slowly fallen to 5")


@pytest.mark.parametrize("checks", [{"compare": False}, {"min_items": 1, "fields": {"price": 0}}])
def test_what_has_an_explicit_check_may_decline(checks):
    schedule, counts = Schedule(spec=JobSpec(spider="shop", checks=checks)), falling(0.02, 40)

    assert alarms(schedule, counts, [count * count / 1000 for count in counts]) == {}


def test_a_single_step_that_is_too_small_to_fail_does_not_fail_later():
    assert alarms(Schedule(), [1000] * 20 + [550] * 60) == {}


def test_an_accepted_decline_is_the_new_standard():
    schedule = Schedule()
    assert alarms(schedule, falling(0.02, 30))

    schedule.accept()

    assert alarms(schedule, [550 - number for number in range(40)]) == {}


@pytest.mark.parametrize(("every", "period"), [(HOUR / 4, 96), (HOUR * 3, 56), (DAY, 7)])
def test_a_site_that_shrinks_every_night_or_weekend_fails_at_most_in_its_first(every, period):
    counts = [750 + 250 * math.cos(math.tau * number / period) for number in range(3 * period)]

    assert max(alarms(Schedule(every), counts), default=0) < period


@pytest.mark.parametrize("size", [10, 1000])
def test_noise_is_not_a_decline(size):
    chance = random.Random(size)

    assert alarms(Schedule(), [size * chance.uniform(0.6, 1.4) for _ in range(300)]) == {}
