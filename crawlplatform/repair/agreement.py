"""Compares the items of a repaired crawl with those of the last good one."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

from price_parser import Price

from crawlplatform.ids import short_id
from crawlplatform.repair.findings import MAX_FIELDS, Agreement, FieldEvidence
from crawlplatform.repair.similarity import is_number

MIN_MINORITY = 0.1
MAX_NUMBER = 1e18
EMPTY: tuple[object, ...] = (None, "", [], {})


class ItemDigest(NamedTuple):
    page: str
    """A digest of the address that it was scraped from."""
    position: int
    """Among the items of that page."""
    values: dict[str, str]
    """A digest of each field that is filled."""
    numbers: dict[str, float]

    @classmethod
    def of(cls, page: str, position: int, item: Mapping[str, Any]) -> Self:
        plain = {name: _without_spacing(value) for name, value in item.items()}
        filled = {name: short_id(value) for name, value in plain.items() if value not in EMPTY}
        numbers = {name: number for name in filled if (number := _number(plain[name]))}
        return cls(page, position, filled, numbers)

    def key(self, fields: Sequence[str]) -> tuple[object, ...]:
        return tuple(map(self.values.get, fields)) if fields else (self.page, self.position)


Pair = tuple[ItemDigest, ItemDigest]


def pair_items(
    good: Sequence[ItemDigest], new: Sequence[ItemDigest], key_fields: Sequence[str]
) -> list[Pair]:
    """Without a key, use the field that tells the items apart and pairs most of them."""
    if key_fields and any(name in item.values for item in good for name in key_fields):
        return _pairs(good, new, key_fields)
    distinct = Counter(name for name, _ in {pair for each in good for pair in each.values.items()})
    keys = [[name] for name, count in sorted(distinct.items()) if count == len(good)]
    by_field = max((_pairs(good, new, key) for key in keys), key=len, default=[])
    return by_field if 2 * len(by_field) >= len(good) else _pairs(good, new, [])


def compare_fields(
    pairs: Sequence[Pair], filled: Mapping[str, int], used_pages: Collection[str]
) -> list[FieldEvidence]:
    """``used_pages`` are those from which the selectors were found."""
    held_out = [pair for pair in pairs if pair[0].page not in used_pages]
    names = dict.fromkeys(name for pair in pairs for item in pair for name in item.values)
    return [
        FieldEvidence(
            name=name,
            filled=filled.get(name, 0),
            overall=_agreement(pairs, name),
            held_out=_agreement(held_out, name),
            has_become_constant=_has_become_constant(pairs, name),
        )
        for name in list(names)[:MAX_FIELDS]
    ]


def unstable_fields(first: Sequence[ItemDigest], second: Sequence[ItemDigest]) -> set[str]:
    """Return the fields, such as the time of scraping, that differ between two equal replays."""
    ours, theirs = (
        {pair for each in run for pair in each.values.items()} for run in (first, second)
    )
    return {name for name, _ in ours ^ theirs} if len(first) == len(second) else set()


def _pairs(good: Sequence[ItemDigest], new: Sequence[ItemDigest], key: Sequence[str]) -> list[Pair]:
    """Of several items with one key, each is paired with the one from its own page."""
    by_key = {item.key(key): item for item in new}
    by_page = {(item.page, item.key(key)): item for item in new}
    found = (
        (old, by_page.get((old.page, old.key(key))) or by_key.get(old.key(key))) for old in good
    )
    return [(old, item) for old, item in found if item]


def _agreement(pairs: Sequence[Pair], name: str) -> Agreement:
    values = [(old.values.get(name), new.values.get(name)) for old, new in pairs]
    return Agreement(
        compared=sum(map(any, values)),
        equal=sum(bool(old) and old == new for old, new in values),
        close=sum(
            old.values.get(name) != new.values.get(name)
            and 0.5 <= new.numbers.get(name, 0) / old.numbers.get(name, math.inf) <= 2
            for old, new in pairs
        ),
        emptied=sum(bool(old) and not new for old, new in values),
    )


def _has_become_constant(pairs: Sequence[Pair], name: str) -> bool:
    """A selector that reads a fixed text agrees with the commonest of a field's few values."""
    new = {item.values.get(name) for _, item in pairs}
    others = sum(old.values.get(name) not in {*new, None} for old, _ in pairs)
    return len(new) == 1 and None not in new and others >= max(2, MIN_MINORITY * len(pairs))


def _number(value: object) -> float | None:
    if isinstance(value, str) and is_number(value):
        return Price.fromstring(value).amount_float
    is_usable = isinstance(value, int | float) and abs(value) < MAX_NUMBER
    return cast(float, value) if is_usable else None


def _without_spacing(value: Any) -> Any:
    """A redesign changes the white space around and between values, which is no change of data."""
    if isinstance(value, str):
        return "".join(value.split())
    if isinstance(value, list):
        return [each for each in map(_without_spacing, value) if each not in EMPTY]
    if isinstance(value, dict):
        return {name: _without_spacing(each) for name, each in sorted(value.items())}
    return value
