"""Chooses items by conditions on their fields, such as "price<10", and by words in their values."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from pydantic_core import from_json

from crawlplatform.errors import InvalidError
from scheduler.policy.excerpts import as_text
from scheduler.policy.field_names import is_money
from scheduler.policy.fields import Fields, is_filled, parse, value_at
from scheduler.policy.numbers import as_number

MAX_CONDITIONS = 20
MAX_LENGTH = 2500  # enough for a URL as the value
MAX_SEARCH_LENGTH = 200
CONDITION = re.compile(r"([^<>=~]*?)(<=|>=|!=|==|!~|<|>|=|~)(.*)", re.DOTALL)
REVERSED_OPERATOR = re.compile(r"=[<>] *[-+.]?[0-9]|<>")
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
HOW = "write a field, one of = != < <= > >= ~ !~, and a value, such as price<10"

Test = Callable[[Any], bool]


@dataclass(frozen=True)
class Condition:
    field: str
    test: Test
    is_negated: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_LENGTH:
            raise InvalidError(f"where: a condition may have {MAX_LENGTH:,} characters at most")
        match = CONDITION.fullmatch(text)
        if not (match and match[1].strip()) or REVERSED_OPERATOR.match(text, match.start(2)):
            raise InvalidError(f"where: {text[:80]!r} is not a condition; {HOW}")
        field, sign, operand = map(str.strip, match.groups())
        if sign in ORDERS:
            test = _order_test(text, sign, operand)
        elif sign.endswith("~"):
            test = partial(_contains, operand.casefold())
        else:
            test = _equality_test(field, operand)
        return cls(field, test, is_negated=sign.startswith("!"))

    def holds(self, item: Fields) -> bool:
        """A list passes a test if one of its elements does."""
        value = value_at(item, self.field)
        if isinstance(value, list) and value:
            return any(map(self.test, value)) != self.is_negated
        return self.test(value) != self.is_negated


@dataclass(frozen=True)
class ItemFilter:
    """An item passes if all conditions hold and its values have all the words."""

    conditions: tuple[Condition, ...] = ()
    words: tuple[str, ...] = ()

    @classmethod
    def parse(cls, where: Sequence[str] = (), search: str = "") -> Self:
        if len(where) > MAX_CONDITIONS:
            raise InvalidError(f"where: give at most {MAX_CONDITIONS} conditions")
        if len(search) > MAX_SEARCH_LENGTH:
            raise InvalidError(f"search: it may have {MAX_SEARCH_LENGTH} characters at most")
        return cls(tuple(map(Condition.parse, where)), tuple(search.casefold().split()))

    def __bool__(self) -> bool:
        return bool(self.conditions or self.words)

    def select(self, lines: Sequence[str], added: Mapping[str, str]) -> list[str]:
        """Return the stored items that pass. A condition may also name a field of ``added``."""
        if not self:
            return list(lines)
        return [line for line, _ in self.parse_passing(lines, added)]

    def parse_passing(
        self, lines: Sequence[str], added: Mapping[str, str]
    ) -> Iterator[tuple[str, Fields]]:
        """Yield the line and the fields of each stored item that passes."""
        uses_added = any(each.field in added for each in self.conditions)
        for line in filter(self._may_have_words, lines) if self.words else lines:
            item = _parse_quickly(line)
            tested = {**added, **item} if uses_added else item
            if all(each.holds(tested) for each in self.conditions) and self._has_words(item):
                yield line, item

    def _may_have_words(self, line: str) -> bool:
        """Rule most items out without parsing them. An escape could hide a word."""
        return "\\" in line or all(map(line.casefold().__contains__, self.words))

    def _has_words(self, item: Fields) -> bool:
        if not self.words:
            return True
        text = " ".join(map(as_text, _plain_values(item))).casefold()
        return all(word in text for word in self.words)


NO_FILTER = ItemFilter()


def _parse_quickly(line: str) -> Fields:
    try:
        item = from_json(line, cache_strings="keys")
    except ValueError:  # this parser also refuses lone surrogates and deep nesting
        return parse(line)
    return item if isinstance(item, dict) else {}


def _order_test(text: str, sign: str, operand: str) -> Test:
    read: Callable[[Any], Any] = _as_time if DATE.match(operand) else as_number
    if (bound := read(operand)) is None:
        raise InvalidError(
            f"where: in {text[:80]!r}, {sign} needs a number, or a date such as 2027-01-31"
        )
    compare = ORDERS[sign]
    return lambda value: (found := read(value)) is not None and bool(compare(found, bound))


def _equality_test(field: str, operand: str) -> Test:
    """Text is read as a number only in a field of money. The SKU "007" is not "7"."""
    if not operand:
        return lambda value: not is_filled(value)
    number, holds_money = as_number(operand), is_money(field)

    def is_equal(value: Any) -> bool:
        if as_text(value) == operand:
            return True
        is_amount = holds_money or not isinstance(value, str)
        return number is not None and is_amount and as_number(value) == number

    return is_equal


def _contains(part: str, value: Any) -> bool:
    return value is not None and part in as_text(value).casefold()


def _as_time(value: Any) -> datetime | None:
    if isinstance(value, str) and DATE.match(value):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _plain_values(item: Fields) -> Iterator[Any]:
    waiting: list[Any] = [item]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield value
