"""Counts the items that break the rules of ``checks.values``, as the items arrive."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from scheduler.policy import patterns
from scheduler.policy.check_specs import ValueRule
from scheduler.policy.excerpts import as_text, quoted
from scheduler.policy.fields import Fields, is_filled, value_at
from scheduler.policy.numbers import as_number

# The CPU time that patterns may take for one batch of items, whose transaction is open meanwhile.
MAX_MATCH_SECONDS = 0.5
CHARACTERS_PER_CLOCK_READ = 1000


class RuleCounts(NamedTuple):
    """How a job's items have fared under the rule for one field. It is stored as a JSON array."""

    items: int = 0
    wrong: int = 0
    example: str = ""
    """What is wrong with one of the values."""
    is_too_slow: bool = False
    """The pattern ran out of time, so the rule is no longer applied."""

    def plus(self, other: "RuleCounts", sign: int = 1) -> "RuleCounts":
        wrong = max(self.wrong + sign * other.wrong, 0)
        if not wrong or (sign < 0 and self.example in ("", other.example)):
            example = ""
        else:
            example = self.example or other.example
        is_too_slow = self.is_too_slow or other.is_too_slow
        return RuleCounts(self.items + sign * other.items, wrong, example, is_too_slow)


class _OutOfTimeError(Exception):
    pass


class _Matching:
    """Matches the patterns for one batch, until they have had their time."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._seconds = clock, 0.0

    def first_mismatches(
        self, pattern: str, values: Sequence[Sequence[Any]]
    ) -> Iterator[str | None]:
        """For each list of values, yield the first text that does not match."""
        matches = patterns.matcher(pattern)
        start, characters = self._clock() - self._seconds, 0
        for each in values:
            mismatch = None
            for text in map(as_text, each):
                if (characters := characters + len(text)) > CHARACTERS_PER_CLOCK_READ:
                    self._seconds, characters = self._clock() - start, 0
                    if self._seconds > MAX_MATCH_SECONDS:
                        raise _OutOfTimeError
                if not matches(text):
                    mismatch = text
                    break
            yield mismatch


def updated(
    counts: Mapping[str, RuleCounts],
    rules: Mapping[str, ValueRule],
    items: Sequence[Fields],
    sign: int,
    clock: Callable[[], float],
) -> dict[str, RuleCounts]:
    """Add the items to the counts, or subtract them if ``sign`` is -1."""
    matching, result = _Matching(clock), {}
    for name, rule in rules.items():
        before = counts.get(name, RuleCounts())
        try:
            batch = _count(name, rule, () if before.is_too_slow else items, matching)
        except _OutOfTimeError:
            batch = RuleCounts(is_too_slow=True)
        result[name] = before.plus(batch._replace(items=len(items)), sign)
    return result


def _count(name: str, rule: ValueRule, items: Sequence[Fields], matching: _Matching) -> RuleCounts:
    values = [_filled_values(value_at(item, name)) for item in items]
    fault_of = _fault_finder(rule)
    faults = [next(filter(None, map(fault_of, each)), "") for each in values]
    if rule.pattern:
        for index, text in enumerate(matching.first_mismatches(rule.pattern, values)):
            if text is not None:
                faults[index] = faults[index] or _mismatch(text)
    wrong = list(filter(None, faults))
    return RuleCounts(len(items), len(wrong), wrong[0] if wrong else "")


def _filled_values(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if is_filled(each)]


def _fault_finder(rule: ValueRule) -> Callable[[Any], str]:
    """Return a function that says how a value breaks ``min``, ``max`` or ``one_of``, if it does."""
    lowest, highest = as_number(rule.min), as_number(rule.max)
    texts = set(map(as_text, rule.one_of or ()))
    numbers = {as_number(each) for each in rule.one_of or () if type(each) in (int, float)}

    def fault_of(value: Any) -> str:
        if texts and as_text(value) not in texts and not (numbers and as_number(value) in numbers):
            return f"{quoted(value)} is not in one_of"
        if lowest is None and highest is None:
            return ""
        if (number := as_number(value)) is None:
            return f"{quoted(value)} is not a number"
        if lowest is not None and number < lowest:
            return f"{quoted(value)} is under the min of {_show(lowest)}"
        if highest is not None and number > highest:
            return f"{quoted(value)} is over the max of {_show(highest)}"
        return ""

    return fault_of


def _mismatch(text: str) -> str:
    if len(text) > patterns.MAX_TEXT_LENGTH:
        limit = f"{patterns.MAX_TEXT_LENGTH:,} characters"
        return f"{quoted(text)} has over {limit}, which is too long for a pattern"
    return f"{quoted(text)} does not match the pattern"


def _show(number: Decimal) -> str:
    return str(number).removesuffix(".0")
