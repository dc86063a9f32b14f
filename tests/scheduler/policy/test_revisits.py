import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.revisits import Candidate, Visits, choose
from tests.support.revisiting import by_policy, mixed_rates, round_robin, staleness

seconds = st.floats(1, 10**8)
candidates = st.builds(
    Candidate, seconds, st.floats(0, 50), seconds, st.floats(0, 9), st.booleans()
)


@given(st.lists(candidates, min_size=1, max_size=30), st.floats(0.01, 1), seconds)
def test_new_and_overdue_tasks_come_first_and_only_overdue_ones_exceed_the_share(
    tasks, share, max_age
):
    chosen, budget = choose(tasks, share, max_age), math.ceil(round(share * len(tasks), 6))
    new = {at for at, task in enumerate(tasks) if task.is_new}
    overdue = {at for at, task in enumerate(tasks) if task.age > max_age} - new

    assert overdue <= set(chosen)
    assert len(new & set(chosen)) == min(len(new), budget)
    assert len(set(chosen)) == len(chosen) == max(budget, min(len(new), budget) + len(overdue))


def test_of_two_like_tasks_the_one_with_more_priority_or_more_age_is_chosen():
    task = Candidate(age=10, changes=1, period=100)

    assert choose([task, task._replace(priority=2)], 0.5, math.inf) == [1]
    assert choose([task, task._replace(age=11)], 0.5, math.inf) == [1]


def test_the_estimate_allows_for_changes_that_fall_between_the_same_two_visits():
    assert Visits(1000, 632, 1000).changes == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize(("rates", "ratio"), [("mixed", 0.55), ("alike", 1.05)])
def test_the_data_is_fresher_than_under_round_robin_unless_all_rates_are_alike(rates, ratio):
    chance = random.Random(7)
    alike = [{at for at in range(200) if chance.random() < 0.02} for _ in range(400)]
    runs = mixed_rates(chance, 200, 400) if rates == "mixed" else alike

    ours, plain = (staleness(200, runs, pick)[0] for pick in (by_policy(0.1, 60), round_robin(0.1)))

    assert ours < ratio * plain
