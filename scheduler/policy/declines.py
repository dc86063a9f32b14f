"""Finds a count or a fill rate that has fallen too slowly for any one run to look unusual."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from scheduler.policy.run_samples import (
    FEW_RUNS,
    MIN_USUAL_RATE,
    SIGMAS,
    RunSample,
    is_beyond_chance,
    percent,
)

# Whole days and weeks, so that a site that is always small at night is compared with its nights.
LOOK_BACK = tuple(timedelta(days=days) for days in (1, 2, 4, 7, 14, 21, 28))
RUNS_PER_LEVEL = 3  # a level counts only if this many runs in a row have held it
MIN_RUNS = 10
MAX_SHARE_LEFT = 0.6
MAX_STEP_SHARE = 0.7  # of the whole decline; a larger step is a sudden change, and not a slow one
ABOUT_AS_LOW = 1.1
MIN_RECOVERY = 1.15
NOISE_STEPS = 5


class Point(NamedTuple):
    value: float
    run: RunSample


class Peak(NamedTuple):
    value: float
    as_of: datetime


def slow_declines(
    run: RunSample,
    recent: Sequence[RunSample],
    older: Sequence[RunSample],
    names: Sequence[str],
    *,
    of_count: bool,
) -> list[str]:
    if len(recent) < MIN_RUNS:
        return []
    by_time = {each.as_of: each for each in (*older, *recent) if each.as_of < run.as_of}
    runs = [*(by_time[as_of] for as_of in sorted(by_time)), run]
    problems, items = [], run.fill_rates.items
    if of_count:
        peak = _peak(runs, lambda each: each.fill_rates.items * run.tasks / each.tasks)
        if peak and peak.value - items > SIGMAS * math.sqrt(peak.value):
            fall = f"{items:,}, from {peak.value:,.0f} {_when(peak)}"
            problems.append(f"the number of items has slowly fallen to {fall}")
    for name in names:
        rate, peak = run.fill_rates.rate(name), _peak(runs, _rate_of(name))
        if rate is None or not peak or peak.value < MIN_USUAL_RATE:
            continue
        if is_beyond_chance(rate, min(peak.value, items / (items + 1)), items):
            fall = f"{percent(rate)}, from {percent(peak.value)} {_when(peak)}"
            problems.append(f"the share of items with {name} has slowly fallen to {fall}")
    return problems


def _rate_of(name: str) -> Callable[[RunSample], float | None]:
    return lambda run: run.fill_rates.rate(name)


def _peak(runs: Sequence[RunSample], measure: Callable[[RunSample], float | None]) -> Peak | None:
    """Return the level from which the last run has slowly declined, if it has."""
    points = [Point(value, run) for run in runs if (value := measure(run)) is not None]
    standard = [point for point in points if point.run.is_standard]
    values = [point.value for point in standard]
    if len(values) < MIN_RUNS:
        return None
    now = max(values[-1], median(values[-FEW_RUNS:]))
    if now >= MAX_SHARE_LEFT * max(values):
        return None
    levels = _levels(values)
    top = max(levels)
    start = len(levels) - 1 - levels[::-1].index(top)
    if now >= MAX_SHARE_LEFT * top:
        return None
    falls = [earlier - later for earlier, later in pairwise(values[start:])]
    noise = median(abs(earlier - later) for earlier, later in pairwise(values))
    is_slow = max(falls) <= MAX_STEP_SHARE * (top - now) and top - now > NOISE_STEPS * noise
    if not is_slow or _has_recovered_before([point.value for point in points], now):
        return None
    return Peak(top, standard[start + RUNS_PER_LEVEL - 1].run.as_of)


def _levels(values: Sequence[float]) -> list[float]:
    """For each run, what it and the next few runs all reached."""
    starts = range(len(values) - RUNS_PER_LEVEL + 1)
    return [min(values[start : start + RUNS_PER_LEVEL]) for start in starts]


def _has_recovered_before(values: Sequence[float], now: float) -> bool:
    """Whether the site has been about as low and has come back, as one does every weekend."""
    levels = _levels(values)
    return any(
        max(levels[index:]) > MIN_RECOVERY * max(value, now)
        for index, value in enumerate(values[: len(levels)])
        if value <= ABOUT_AS_LOW * now
    )


def _when(peak: Peak) -> str:
    return f"at {peak.as_of:%Y-%m-%d %H:%M} UTC"
