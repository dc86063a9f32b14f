"""A run as it is compared with earlier runs, and the statistics that all comparisons share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from scheduler.policy.fill_rates import FillRates

FEW_RUNS = 5  # with fewer, little is known about how much a schedule varies
SIGMAS = 3
# A field that most items lack, such as a sale price, may come and go.
MIN_USUAL_RATE = 0.5
MIN_ODDS = 10_000


@dataclass(frozen=True)
class RunSample:
    fill_rates: FillRates
    tasks: int
    """Counts are compared per task, since a saved list may change. 1 for a job that has none."""
    complete: bool
    as_of: datetime
    is_standard: bool = True
    """False if it was unusual, or precedes an accepted job. It then only shows what can happen."""


def usual_low(values: Sequence[float]) -> float:
    """The 10th percentile, so that one bad day does not lower the standard for a month."""
    return sorted(values)[len(values) // 10]


def is_beyond_chance(rate: float, usual: float, items: int) -> bool:
    """Whether so low a rate is too unlikely, by the Chernoff bound on a binomial's lower tail."""
    pairs = ((rate, usual), (1 - rate, 1 - usual))
    divergence = sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
    return items * divergence > math.log(MIN_ODDS)


def percent(share: float) -> str:
    """Rounded down, so that a near miss never reads as the figure that was asked for."""
    return (
        f"{math.floor(share * 1000 + 1e-9) / 10:g}%"
        if share > 0.99
        else f"{int(share * 100 + 1e-9)}%"
    )
