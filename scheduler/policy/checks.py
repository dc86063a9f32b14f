"""Checks the items of a crawl that otherwise went well.

The items fail if they do not meet the job's ``checks``, or if they are unlike those of the
schedule's earlier good runs. A difference must be both large and too unlikely to be chance.
"""

import math
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from statistics import median

from scheduler.policy import field_names
from scheduler.policy.declines import slow_declines
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.run_samples import (
    FEW_RUNS,
    MIN_USUAL_RATE,
    SIGMAS,
    RunSample,
    is_beyond_chance,
    percent,
    usual_low,
)
from scheduler.policy.specs import JobSpec
from scheduler.policy.units import show_count
from scheduler.policy.value_changes import value_changes
from scheduler.policy.value_rules import RuleCounts
from scheduler.policy.watch_rules import Watch

RECENT_RUNS = 30
MIN_RATE_IN_FEW_RUNS = 0.8


def missing_fields(spec: JobSpec, fill_rates: FillRates) -> list[str]:
    if not fill_rates.items:
        return []
    problems = [
        f"{_describe_rate(name, rate)}, and checks.fields asks for {percent(minimum)}"
        + _hint(name, fill_rates)
        for name, minimum in spec.checks.fields.items()
        if (rate := fill_rates.rate(name) or 0) < minimum
    ]
    return problems + [
        f"{name} is in the job's key, and no item has it{_hint(name, fill_rates)}"
        for name in spec.key_fields
        if not any(map(fill_rates.rate, spec.key_fields))
    ]


def bad_values(spec: JobSpec, fill_rates: FillRates) -> list[str]:
    problems = []
    for name, rule in spec.checks.values.items():
        counts, filled = fill_rates.rules.get(name, RuleCounts()), fill_rates.filled.get(name, 0)
        if counts.is_too_slow:
            problems.append(f"the pattern of {name} takes too long to match, and must be simpler")
        elif counts.wrong and counts.wrong / max(filled, 1) > rule.max_wrong:
            example = f" ({counts.example})" if counts.example else ""
            share = f"{counts.wrong:,} of {show_count(filled, 'item')}"
            problems.append(f"{name} breaks checks.values in {share}{example}")
    return problems


def has_unchecked_values(spec: JobSpec, fill_rates: FillRates) -> bool:
    """Whether a scheduler that does not know ``checks.values`` has stored some of the items."""
    counts = (fill_rates.rules.get(name, RuleCounts()) for name in spec.checks.values)
    return any(each.items != fill_rates.items for each in counts)


def unused_rules(spec: JobSpec, fill_rates: FillRates) -> list[str]:
    """Return a warning for each rule whose field no item has, unless the spec expects that."""
    return [
        f"checks.values.{name} has no effect: no item has that field{_hint(name, fill_rates)}."
        for name in spec.checks.values
        if fill_rates.rate(name) == 0 and name not in spec.checks.fields
    ]


def unused_watches(watches: Sequence[Watch], fill_rates: FillRates) -> Iterator[str]:
    """Yield a warning for each field whose watches cannot match any of the items."""
    for watch in watches:
        if not (name := watch.field):
            continue
        start, values = f"The watch on {name} has no effect", fill_rates.summary(name)
        if fill_rates.rate(name) == 0:
            yield f"{start}: no item has that field{_hint(name, fill_rates)}."
        elif watch.becomes is None and field_names.is_price(name) and values and not values.numbers:
            yield f"{start}: no item has a number in that field."


def unusual(
    spec: JobSpec, run: RunSample, recent: Sequence[RunSample], older: Sequence[RunSample] = ()
) -> list[str]:
    """Compare a run with earlier ones, except in what the spec's ``checks`` sets a limit for.

    ``older`` has a few runs from each of ``declines.LOOK_BACK`` ago.
    """
    recent = [each for each in recent if each.complete] or recent
    # Under revisit each job has other tasks, so one says nothing of what the next should find.
    if not (recent and spec.checks.compare) or spec.revisit:
        return []
    recent_rates = [each.fill_rates for each in recent if each.fill_rates.items]
    known = {name for fill_rates in recent_rates for name in fill_rates.filled}
    names = sorted(name for name in known if not _comes_with_sales(name, older))
    compares_count = spec.checks.min_items is None
    by_fill = [name for name in names if name not in spec.checks.fields]
    problems = list(_fewer_items(run, recent) if compares_count else ())
    for name in by_fill:
        problems += _lower_fill_rate(name, run.fill_rates, recent_rates)
    older_rates = [each.fill_rates for each in older if each.is_standard]
    for name in names:
        problems += value_changes(name, run.fill_rates, recent_rates, older_rates)
    return problems or slow_declines(run, recent, older, by_fill, of_count=compares_count)


def needs_older_runs(spec: JobSpec, run: RunSample, recent: Sequence[RunSample]) -> bool:
    """Whether older runs could change what ``unusual`` finds. For a steady site they cannot."""
    now = run.fill_rates
    has_declined = any(
        each.fill_rates.items * run.tasks > now.items * each.tasks
        or any(
            field_names.is_about_sales(name) or count * now.items > now.filled.get(name, 0) * items
            for name, count in each.fill_rates.filled.items()
        )
        for each in recent
        if (items := each.fill_rates.items)
    )
    return has_declined or bool(unusual(spec, run, recent))


def _comes_with_sales(name: str, older: Sequence[RunSample]) -> bool:
    """Whether it is a field such as was_price, which most items have only while a sale lasts."""

    def is_rare(fill_rates: FillRates) -> bool:
        zeros = summary.zeros if (summary := fill_rates.summary(name)) else 0
        return fill_rates.filled.get(name, 0) - zeros < MIN_USUAL_RATE * fill_rates.items

    return field_names.is_about_sales(name) and any(
        is_rare(each.fill_rates) for each in older if each.is_standard
    )


def _fewer_items(run: RunSample, recent: Sequence[RunSample]) -> Iterator[str]:
    counts = [each.fill_rates.items * run.tasks / each.tasks for each in recent]
    count, lowest = run.fill_rates.items, usual_low(counts)
    is_fixed = len(counts) >= FEW_RUNS and lowest == max(counts)
    if count < _threshold(counts) and (is_fixed or lowest - count > SIGMAS * math.sqrt(lowest)):
        were = "is 1 item" if count == 1 else f"are {count:,} items"
        yield f"there {were}, usually {median(counts):,.0f}"


def _lower_fill_rate(
    name: str, fill_rates: FillRates, recent: Sequence[FillRates]
) -> Iterator[str]:
    rate = fill_rates.rate(name)
    known = [(share, each.items) for each in recent if (share := each.rate(name)) is not None]
    rates = [each for each, _ in known]
    minimum = MIN_USUAL_RATE if len(rates) >= FEW_RUNS else MIN_RATE_IN_FEW_RUNS
    if rate is None or usual_low(rates) < minimum or rate >= _threshold(rates):
        return
    seen = sum(items for _, items in known)
    # A job that scrapes one product has too few items for statistics. It fails only if a field that
    # was always filled is now never filled.
    vanished = min(rates) == 1 and not rate and seen >= FEW_RUNS
    if vanished or is_beyond_chance(
        rate, min(usual_low(rates), seen / (seen + 1)), fill_rates.items
    ):
        yield f"{_describe_rate(name, rate)}, usually {percent(median(rates))}"


def _threshold(values: Sequence[float]) -> float:
    """Half of the usual low, or less if the values vary a lot or there are few of them."""
    lowest = usual_low(values)
    steadiness = lowest / median(values) if lowest else 0
    return lowest * steadiness / (2 if len(values) >= FEW_RUNS else 3)


def _describe_rate(name: str, rate: float) -> str:
    return f"{name} is filled in {percent(rate)} of items"


def _hint(name: str, fill_rates: FillRates) -> str:
    others = [each for each, count in fill_rates.filled.items() if count]
    close = [] if name in others else get_close_matches(name, others, n=1, cutoff=0.75)
    return f" (did you mean {close[0]}?)" if close else ""
