"""Finds a field that is filled as usual, but whose values are unlike those of recent runs.

A broken selector often gives every item the same value, another type of value, or the right digits
with the decimal mark lost. A sale does none of these.
"""

import math
import re
from collections.abc import Sequence
from statistics import median, pstdev

from scheduler.policy import field_names
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.run_samples import (
    FEW_RUNS,
    MIN_USUAL_RATE,
    is_beyond_chance,
    percent,
    usual_low,
)
from scheduler.policy.value_summaries import Kind, ValueSummary

NEARLY_ALL = 0.9
MIN_DISTINCT = 5
MAX_USUAL_COMMON_SHARE = 0.5
MIN_ASSUMED_COMMON_SHARE = 0.3  # a summary can miss a value that is less common than this
# 90% off everything is a fall by a factor of 10, so a fall must be larger than a rise.
MIN_FALL, MIN_RISE = 15, 8
LEVEL_SIGMAS = 4
MIN_NUMBERS = 10
MAX_SPREAD_CHANGE = 0.25
SAME_LEVEL = math.log10(3)
# A quick crawl can stamp all of its items with the same second, and a sale with the same date.
MOMENT = re.compile(
    r'.*([0-9]{2}:|[0-9]{4}-[0-9]{2}-)[0-9]{2}.*|"?[12][0-9]{9}([0-9]{3}|\.[0-9]+)?"?'
)
KIND_NAMES: dict[str, str] = {
    Kind.NUMBER: "a number",
    Kind.NUMBER_IN_TEXT: "text with a number",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "true or false",
    Kind.LIST: "a list",
    Kind.OBJECT: "an object",
}
TEXTS = {Kind.TEXT, Kind.NUMBER_IN_TEXT}


def value_changes(
    name: str, fill_rates: FillRates, recent: Sequence[FillRates], older: Sequence[FillRates] = ()
) -> list[str]:
    """Return at most one sentence about the field.

    Numbers may return to the level that they had in an ``older`` run, as after a long sale.
    """
    now = fill_rates.summary(name)
    usual = [summary for each in recent if (summary := each.summary(name))]
    if not (now and usual):
        return []
    rates = [rate for each in recent if (rate := each.rate(name)) is not None]
    if min(usual_low(rates), fill_rates.rate(name) or 0) < MIN_USUAL_RATE:
        return []  # which items have the field says more about its values than the spider does
    rules = [_other_type, _zero_price, _one_value]
    if not any(_has_same_level(now, each.summary(name)) for each in older):
        rules.append(_other_scale)
    found = next(filter(None, (rule(name, now, usual) for rule in rules)), None)
    return [f"{name} {found}"] if found else []


def _other_type(name: str, now: ValueSummary, usual: Sequence[ValueSummary]) -> str | None:
    was = max(usual[0].kinds, key=usual[0].kinds.__getitem__)
    others = {kind: count for kind, count in now.kinds.items() if kind != was}
    if not others:
        return None
    became = max(others, key=others.__getitem__)
    # "Free" in place of "2 kg" says little, unless that happens to many different values at once.
    is_certain = field_names.is_price(name) or {was, became} != TEXTS
    if not (is_certain or _is_varied(usual)):
        return None
    counts = [(each.kinds.get(was, 0), each.total) for each in usual]
    if not _has_halved(now.kinds.get(was, 0), now.total, counts, even_in_few=is_certain):
        return None
    names = KIND_NAMES | ({Kind.TEXT: "text without a number"} if {was, became} == TEXTS else {})
    was_name, name_now = (names.get(kind, "something else") for kind in (was, became))
    example = f" ({now.common_shown})" if now.common_count > now.total / 2 else ""
    share = percent(others[became] / now.total)
    return f"is {name_now} in {share} of items{example}, usually {was_name}"


def _zero_price(name: str, now: ValueSummary, usual: Sequence[ValueSummary]) -> str | None:
    counts = [(each.nonzero, each.numbers) for each in usual if each.numbers]
    if not (now.zeros and counts and field_names.is_price(name)):
        return None
    if not _has_halved(now.nonzero, now.numbers, counts, even_in_few=True):
        return None
    before = median(each.zeros / each.total for each in usual)
    return f"is 0 in {percent(now.zeros / now.total)} of items, usually in {percent(before)}"


def _one_value(name: str, now: ValueSummary, usual: Sequence[ValueSummary]) -> str | None:
    share = now.common_count / now.total
    if share < NEARLY_ALL or not _is_varied(usual) or MOMENT.fullmatch(now.common_shown):
        return None
    before = max(MIN_ASSUMED_COMMON_SHARE, *(each.common_count / each.total for each in usual))
    if not is_beyond_chance(1 - share, 1 - before, now.total):
        return None
    return f"is {now.common_shown} in {percent(share)} of items, and usually varies"


def _other_scale(name: str, now: ValueSummary, usual: Sequence[ValueSummary]) -> str | None:
    if not all(each.nonzero >= each.total / 2 for each in (now, *usual)):
        return None
    levels = [each.level for each in usual]
    rise, fall = now.level - max(levels), min(levels) - now.level
    if rise < math.log10(MIN_RISE) and fall < math.log10(MIN_FALL):
        return None
    spread = median(each.spread for each in usual)
    if len(usual) >= FEW_RUNS:
        noise = pstdev(levels)
    elif (fewest := min(each.nonzero for each in (now, *usual))) >= MIN_NUMBERS:
        noise = spread * math.sqrt(2 / fewest)  # as if each run had other items
    else:
        return None
    # Numbers such as today's sales can start again from nothing, but do not then keep their ratios.
    keeps_ratios = abs(now.spread - spread) <= MAX_SPREAD_CHANGE * spread
    is_whole = now.nonzero >= MIN_NUMBERS and keeps_ratios and _is_varied(usual)
    if max(rise, fall) < LEVEL_SIGMAS * noise or not (field_names.is_price(name) or is_whole):
        return None
    factor = float(f"{10 ** min(abs(now.level - median(levels)), 99):.2g}")
    return f"is about {factor:,g} times {'higher' if rise > 0 else 'lower'} than usual"


def _has_same_level(now: ValueSummary, then: ValueSummary | None) -> bool:
    return bool(then and then.nonzero and now.nonzero and abs(now.level - then.level) < SAME_LEVEL)


def _is_varied(usual: Sequence[ValueSummary]) -> bool:
    return all(
        each.min_distinct >= MIN_DISTINCT
        and each.common_count <= MAX_USUAL_COMMON_SHARE * each.total
        for each in usual
    )


def _has_halved(
    count: int, total: int, usual: Sequence[tuple[int, int]], *, even_in_few: bool
) -> bool:
    """Whether what was true of nearly all values is now true of under half as many.

    A few items are too few for statistics. With ``even_in_few``, it is enough if it was always true
    of all of them, and now is of none.
    """
    shares, seen = [part / whole for part, whole in usual], sum(whole for _, whole in usual)
    low = usual_low(shares)
    if low < NEARLY_ALL or count / total >= low / 2:
        return False
    has_vanished = even_in_few and min(shares) == 1 and not count and seen >= FEW_RUNS
    return has_vanished or is_beyond_chance(count / total, min(low, seen / (seen + 1)), total)
