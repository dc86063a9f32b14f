"""Chooses the tasks that a job visits, so that the data is as fresh as its share allows.

A task's changes are taken to come at random, at a rate of its own. That rate is estimated from its
visits, and drawn towards the rates of the other tasks for as long as it has had few.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

MAX_JOBS_BETWEEN_VISITS = 200  # this bounds the search for a task's newest items
PRIOR_SAMPLE = 20_000
MIN_WEIGHT, MAX_WEIGHT = 0.2, 1000.0  # of the prior, as a number of changes


class Visits(NamedTuple):
    """What a task's visits have shown, not counting its first. Times are in seconds."""

    total: float = 0
    with_change: float = 0
    period: float = 0
    """The time that they cover together."""

    def plus(self, interval: float, *, has_changed: bool) -> "Visits":
        """Older visits fade, so that a task whose rate changes is followed."""
        kept = 0.98
        return Visits(
            kept * self.total + 1,
            kept * self.with_change + has_changed,
            kept * self.period + interval,
        )

    @property
    def changes(self) -> float:
        """Cho and Garcia-Molina's estimate, which allows for several changes between two visits."""
        return -self.total * math.log((self.total - self.with_change + 0.5) / (self.total + 0.5))


class Candidate(NamedTuple):
    age: float
    """The seconds since it was last tried, which are infinite if it never was."""
    changes: float = 0
    period: float = 0
    """With ``changes``, the values of its ``Visits``."""
    priority: float = 1
    is_new: bool = False
    """There is no data for it."""


class Prior(NamedTuple):
    """What is assumed of a task before its own visits: so many changes in so long a period."""

    changes: float
    period: float


def choose(tasks: Sequence[Candidate], share: float, max_age: float) -> list[int]:
    """Return the indexes of the tasks to visit. Those over ``max_age`` may exceed the share."""
    budget = math.ceil(round(share * len(tasks), 6))
    new = [at for at, task in enumerate(tasks) if task.is_new]
    # By age first, or the tasks of a job that fails would be chosen again and again.
    chosen = sorted(new, key=lambda at: (tasks[at].age, tasks[at].priority), reverse=True)[:budget]
    prior = _prior_of(tasks[:: len(tasks) // PRIOR_SAMPLE + 1])
    gains = [_gain(task, prior, max_age) for task in tasks]
    count = max(budget - len(chosen), gains.count(math.inf))
    return sorted(chosen + sorted(range(len(tasks)), key=gains.__getitem__, reverse=True)[:count])


def _gain(task: Candidate, prior: Prior, max_age: float) -> float:
    """The fresh time that a visit gains over waiting. Where all are equal, freshness is highest.

    It grows with the age, and levels off soonest for a task that would soon be stale again.
    """
    age, changes, period, priority, is_new = task
    if is_new:
        return -math.inf  # it is chosen apart
    if age > max_age:
        return math.inf
    rate = (changes + prior.changes) / (period + prior.period)
    expected = rate * age
    return priority * (-math.expm1(-expected) - expected * math.exp(-expected)) / rate


def _prior_of(tasks: Sequence[Candidate]) -> Prior:
    """Fit a gamma distribution to the tasks' rates. The more alike they are, the more it weighs."""
    seen = [task for task in tasks if task.period]
    changes, period = sum(task.changes for task in seen), sum(task.period for task in seen)
    if changes < MIN_WEIGHT:
        return Prior(1, period or 10**9)
    mean = changes / period
    excess = sum((task.changes - mean * task.period) ** 2 for task in seen) - changes
    variance = excess / sum(task.period**2 for task in seen)
    weight = min(max(mean**2 / variance, MIN_WEIGHT), MAX_WEIGHT) if variance > 0 else MAX_WEIGHT
    return Prior(weight, weight / mean)
