"""Checks the items of a crawl that otherwise went well.

The items fail if they do not meet the job's ``checks``, or if their count or a field's fill rate
has dropped compared with the schedule's recent good runs. A drop must be both large and too
unlikely to be chance.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from statistics import median

from scheduler.policy.fill_rates import FillRates
from scheduler.policy.specs import JobSpec

RECENT_RUNS = 30
FEW_RUNS = 5  # with fewer, little is known about how much a schedule varies
SIGMAS = 3
# A field that most items lack, such as a sale price, may come and go.
MIN_USUAL_RATE = 0.5
MIN_RATE_IN_FEW_RUNS = 0.8
MIN_ODDS = 10_000


@dataclass(frozen=True)
class RunSample:
    fill_rates: FillRates
    tasks: int
    """Counts are compared per task, since a saved list may change. 1 for a job that has none."""
    complete: bool


def missing_fields(spec: JobSpec, fill_rates: FillRates) -> list[str]:
    if not fill_rates.items:
        return []
    problems = [
        f"{_describe_rate(name, rate)}, and checks.fields asks for {_percent(minimum)}"
        + _hint(name, fill_rates)
        for name, minimum in spec.checks.fields.items()
        if (rate := fill_rates.rate(name) or 0) < minimum
    ]
    return problems + [
        f"{name} is in the job's key, and no item has it{_hint(name, fill_rates)}"
        for name in spec.key_fields
        if not any(map(fill_rates.rate, spec.key_fields))
    ]


def unusual_drops(spec: JobSpec, run: RunSample, recent: Sequence[RunSample]) -> list[str]:
    """Compare a run with recent ones, except in what the spec's ``checks`` sets a limit for."""
    recent = [each for each in recent if each.complete] or recent
    if not (recent and spec.checks.compare):
        return []
    fewer = _fewer_items(run, recent) if spec.checks.min_items is None else ()
    recent_rates = [each.fill_rates for each in recent if each.fill_rates.items]
    names = {name for fill_rates in recent_rates for name in fill_rates.filled} - set(
        spec.checks.fields
    )
    lower_rates = (
        text
        for name in sorted(names)
        for text in _lower_fill_rate(name, run.fill_rates, recent_rates)
    )
    return [*fewer, *lower_rates]


def _fewer_items(run: RunSample, recent: Sequence[RunSample]) -> Iterator[str]:
    counts = [each.fill_rates.items * run.tasks / each.tasks for each in recent]
    count, lowest = run.fill_rates.items, _usual_low(counts)
    is_fixed = len(counts) >= FEW_RUNS and lowest == max(counts)
    if count < _threshold(counts) and (is_fixed or lowest - count > SIGMAS * math.sqrt(lowest)):
        were = "is 1 item" if count == 1 else f"are {count:,} items"
        yield f"there {were}, usually {median(counts):,.0f}"


def _lower_fill_rate(
    name: str, fill_rates: FillRates, recent: Sequence[FillRates]
) -> Iterator[str]:
    rate = fill_rates.rate(name)
    known = [(known, each.items) for each in recent if (known := each.rate(name)) is not None]
    rates = [each for each, _ in known]
    minimum = MIN_USUAL_RATE if len(rates) >= FEW_RUNS else MIN_RATE_IN_FEW_RUNS
    if rate is None or _usual_low(rates) < minimum or rate >= _threshold(rates):
        return
    seen = sum(items for _, items in known)
    # A job that scrapes one product has too few items for statistics. It fails only if a field that
    # was always filled is now never filled.
    vanished = min(rates) == 1 and not rate and seen >= FEW_RUNS
    if vanished or _is_beyond_chance(
        rate, min(_usual_low(rates), seen / (seen + 1)), fill_rates.items
    ):
        yield f"{_describe_rate(name, rate)}, usually {_percent(median(rates))}"


def _usual_low(values: Sequence[float]) -> float:
    """The 10th percentile, so that one bad day does not lower the standard for a month."""
    return sorted(values)[len(values) // 10]


def _threshold(values: Sequence[float]) -> float:
    """Half of the usual low, or less if the values vary a lot or there are few of them."""
    lowest = _usual_low(values)
    steadiness = lowest / median(values) if lowest else 0
    return lowest * steadiness / (2 if len(values) >= FEW_RUNS else 3)


def _is_beyond_chance(rate: float, usual: float, items: int) -> bool:
    """Whether so low a rate is too unlikely, by the Chernoff bound on a binomial's lower tail."""
    pairs = ((rate, usual), (1 - rate, 1 - usual))
    divergence = sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
    return items * divergence > math.log(MIN_ODDS)


def _describe_rate(name: str, rate: float) -> str:
    return f"{name} is filled in {_percent(rate)} of items"


def _percent(share: float) -> str:
    """Rounded down, so that a near miss never reads as the figure that was asked for."""
    return (
        f"{math.floor(share * 1000 + 1e-9) / 10:g}%"
        if share > 0.99
        else f"{int(share * 100 + 1e-9)}%"
    )


def _hint(name: str, fill_rates: FillRates) -> str:
    others = [each for each, count in fill_rates.filled.items() if count]
    close = [] if name in others else get_close_matches(name, others, n=1, cutoff=0.75)
    return f" (did you mean {close[0]}?)" if close else ""
