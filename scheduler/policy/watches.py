"""Decides whether the change of one item is what a watch is looking for."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from crawlplatform.wildcards import compile_wildcards
from scheduler.policy.excerpts import as_text
from scheduler.policy.fields import Fields, value_at
from scheduler.policy.numbers import as_number
from scheduler.policy.units import show_count
from scheduler.policy.watch_rules import Value, Watch, parse_amount, parse_move


class Matcher:
    """A watch that is ready to be applied to many items."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self._where = {name: _one_of(choices) for name, choices in (watch.where or {}).items()}
        self._is_target = _one_of([] if watch.becomes is None else watch.becomes)

    def covers(self, item: Fields) -> bool:
        return all(is_wanted(value_at(item, name)) for name, is_wanted in self._where.items())

    def fires(self, old: Fields | None, new: Fields | None) -> bool:
        """An item that is new has no ``old``, and one that is gone has no ``new``."""
        watch = self.watch
        if not watch.field:
            return (old if watch.item == "new" else new) is None
        if new is None:
            return False
        before, after = value_at(old, watch.field), value_at(new, watch.field)
        if watch.becomes is not None:
            return old is not None and self._is_target(after) and not self._is_target(before)
        number = as_number(after)
        return number is not None and _number_fires(watch, as_number(before), number)


def relative_move(old: Any, new: Any) -> Decimal | None:
    """Return -0.1 for a drop of 10%, or None unless both are numbers and ``old`` is not 0."""
    before, after = as_number(old), as_number(new)
    return (after - before) / abs(before) if before and after is not None else None


def describe(watch: Watch) -> str:
    """Say what a watch looks for, as in "price fell by 10% or more"."""
    for verb, move in (("fell", watch.drops), ("rose", watch.rises)):
        if move is not None:
            by = f" by {move} or more" if parse_move(move).size else ""
            return f"{watch.field} {verb}{by}"
    for side, limit in (("below", watch.below), ("above", watch.above)):
        if limit is not None:
            return f"{watch.field} went {side} {limit}"
    return f"{watch.field} became {as_text(watch.becomes)}" if watch.field else str(watch.item)


def headline(description: str, count: int) -> str:
    items = show_count(count, "item")
    if description in ("new", "gone"):
        return f"{items} {'is' if count == 1 else 'are'} {description}"
    return f"{description} for {items}"


def _number_fires(watch: Watch, old: Decimal | None, new: Decimal) -> bool:
    if watch.below is not None:
        limit = parse_amount(watch.below)
        return new < limit and (old is None or old >= limit)
    if watch.above is not None:
        limit = parse_amount(watch.above)
        return new > limit and (old is None or old <= limit)
    if old is None:
        return False
    if watch.drops is not None:
        return _is_far_enough(old - new, old, watch.drops)
    return watch.rises is not None and _is_far_enough(new - old, old, watch.rises)


def _is_far_enough(distance: Decimal, start: Decimal, minimum: Value) -> bool:
    size, is_percentage = parse_move(minimum)
    return distance > 0 and distance >= (abs(start) * size / 100 if is_percentage else size)


def _one_of(choices: Value | list[Value]) -> Callable[[Any], bool]:
    """Return a test of whether a value, or an entry of a list, is one of the choices.

    A number matches text that has that number. Text ignores case, and may have ``*`` as a wildcard.
    """
    listed = choices if isinstance(choices, list) else [choices]
    numbers = {as_number(each) for each in listed if not isinstance(each, str | bool)}
    texts = {_normalize(each) for each in listed if isinstance(each, str | bool)}
    pattern = compile_wildcards(each for each in texts if "*" in each)

    def is_choice(value: Any) -> bool:
        if value is None:
            return False
        text = _normalize(value)
        if text in texts or (pattern and pattern.match(text)):
            return True
        return bool(numbers) and as_number(value) in numbers

    return lambda value: any(map(is_choice, value if isinstance(value, list) else [value]))


def _normalize(value: Any) -> str:
    return " ".join(as_text(value).split()).casefold()
