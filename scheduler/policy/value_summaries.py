"""A summary of a field's values in about 50 bytes, to which items can be added in any order."""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from itertools import islice
from typing import Any, NamedTuple, Self

from scheduler.policy import field_names
from scheduler.policy.excerpts import quoted
from scheduler.policy.fields import is_filled, is_within
from scheduler.policy.numbers import MAX_LENGTH, as_number
from scheduler.policy.specs import JobSpec

MAX_FIELDS = 20
MAX_PRICE_FIELDS = 10  # beyond those, so that a price is summarized wherever it is in the item
HASH_BITS = 16
MAX_LABEL_LENGTH = 32
MIN_COMMON_SHARE = 0.2  # a rarer value is not worth its bytes
LOG_UNITS = 100  # logarithms are rounded to whole units, so that subtracting them is exact
# Outside of prices, "Model 17" is text, and only something like "17 kg" is a number.
QUANTITY = re.compile(r"\W*(?:[A-Z]{3}\W*)?[0-9][0-9.,'\u2019\s]*\W*[^\W\d]{0,3}\W*")


class Kind(StrEnum):
    NUMBER = "n"
    NUMBER_IN_TEXT = "d"
    TEXT = "t"
    BOOLEAN = "b"
    LIST = "l"
    OBJECT = "o"


class ValueSummary(NamedTuple):
    """It is stored as a JSON array. A fact that does not fit in here needs a key of its own."""

    kinds: dict[str, int]
    """The number of values of each ``Kind``."""
    hashes: int
    """Has a bit set for the hash of each value, which shows whether there are several values."""
    common: str
    """The value that most items have, if there is one, by Boyer and Moore's majority vote."""
    common_count: int
    """At least this many items have it."""
    lead: int
    """Its lead in that vote."""
    zeros: int
    log_sum: int
    """Of the numbers other than 0, in ``LOG_UNITS`` for each power of ten."""
    log_squares: int

    @classmethod
    def of(cls, name: str, values: Sequence[Any]) -> Self:
        by_type = defaultdict(list)
        for value in values:
            by_type[type(value)].append(value)
        kinds: Counter[str] = Counter()
        for kind, each in ((Kind.LIST, list), (Kind.OBJECT, dict)):
            kinds[kind] = sum(map(is_filled, by_type[each]))
        texts = Counter(filter(str.strip, by_type[str]))
        numbers, booleans = Counter(by_type[int] + by_type[float]), Counter(by_type[bool])
        amounts = _amounts_in(texts, is_price=field_names.is_price(name))
        kinds[Kind.NUMBER], kinds[Kind.BOOLEAN] = numbers.total(), booleans.total()
        kinds[Kind.NUMBER_IN_TEXT] = sum(count for _, count in amounts)
        kinds[Kind.TEXT] = texts.total() - kinds[Kind.NUMBER_IN_TEXT]
        scalars = (texts, numbers, booleans)
        hashes = {_hash(value) % HASH_BITS for each in scalars for value in islice(each, HASH_BITS)}
        return cls(
            {str(kind): count for kind, count in kinds.items() if count},
            sum(1 << bit for bit in hashes),
            *_vote(scalars, kinds.total()),
            *_magnitudes([*numbers.items(), *amounts]),
        )

    def plus(self, other: "ValueSummary", sign: int = 1) -> "ValueSummary":
        """Add another summary, or subtract it if ``sign`` is -1."""
        kinds = Counter(self.kinds)
        kinds.update({kind: sign * count for kind, count in other.kinds.items()})
        return ValueSummary(
            {kind: count for kind, count in kinds.items() if count},
            self.hashes | other.hashes,
            *(self._vote_with(other) if sign > 0 else self._vote_without(other)),
            self.zeros + sign * other.zeros,
            self.log_sum + sign * other.log_sum,
            self.log_squares + sign * other.log_squares,
        )

    @property
    def total(self) -> int:
        return sum(self.kinds.values())

    @property
    def numbers(self) -> int:
        return self.kinds.get(Kind.NUMBER, 0) + self.kinds.get(Kind.NUMBER_IN_TEXT, 0)

    @property
    def nonzero(self) -> int:
        return self.numbers - self.zeros

    @property
    def min_distinct(self) -> int:
        return self.hashes.bit_count()

    @property
    def level(self) -> float:
        """The logarithm of the geometric mean of the numbers other than 0."""
        return self.log_sum / self.nonzero / LOG_UNITS

    @property
    def spread(self) -> float:
        """The standard deviation of their logarithms."""
        return math.sqrt(max(self.log_squares / self.nonzero / LOG_UNITS**2 - self.level**2, 0))

    @property
    def common_shown(self) -> str:
        return self.common.partition("\t")[0]

    def _vote_with(self, other: "ValueSummary") -> tuple[str, int, int]:
        if self.common == other.common:
            return self.common, self.common_count + other.common_count, self.lead + other.lead
        winner = max(self, other, key=lambda each: (each.lead, each.common_count))
        return winner.common, winner.common_count, abs(self.lead - other.lead)

    def _vote_without(self, other: "ValueSummary") -> tuple[str, int, int]:
        """Assume that the items held the common value as often as they could have."""
        is_same = self.common == other.common
        count = self.common_count - (
            other.common_count if is_same else other.total - other.common_count
        )
        lead = self.lead - (other.lead if is_same else 0)
        return (self.common, count, max(min(lead, count), 0)) if count > 0 else ("", 0, 0)


def choose_fields(chosen: Collection[str], filled: Mapping[str, int], spec: JobSpec) -> list[str]:
    """Return the fields to summarize: those that are already, and the next while there is room."""
    names = list(chosen)
    for name, count in filled.items():
        room = MAX_FIELDS + MAX_PRICE_FIELDS * field_names.is_price(name)
        if count and len(names) < room and name not in chosen and _is_compared(name, spec):
            names.append(name)
    return names


def _is_compared(name: str, spec: JobSpec) -> bool:
    is_volatile = any(is_within(name, each) for each in spec.volatile)
    return not (is_volatile or name in spec.checks.values or field_names.is_offer_term(name))


def _amounts_in(texts: Mapping[str, int], *, is_price: bool) -> list[tuple[float, int]]:
    """The number in each text that has one, and how many items have that text."""
    short = [text for text in texts if len(text) <= MAX_LENGTH]
    likely = short if is_price else filter(QUANTITY.fullmatch, short)
    found = ((as_number(text), texts[text]) for text in likely)
    return [(float(number), count) for number, count in found if number is not None]


def _vote(scalars: Sequence[Counter[Any]], total: int) -> tuple[str, int, int]:
    candidates = [pair for each in scalars for pair in each.most_common(1)]
    value, count = max(candidates, key=lambda pair: pair[1], default=(None, 0))
    if count <= MIN_COMMON_SHARE * total:
        return "", 0, 0
    label = quoted(_plain(value), MAX_LABEL_LENGTH)
    if label.endswith("..."):  # long values that begin alike must not count as one
        label += f"\t{_hash(value):x}"
    return label, count, max(2 * count - total, 0)


def _magnitudes(counted: Sequence[tuple[float, int]]) -> tuple[int, int, int]:
    zeros = log_sum = log_squares = 0
    for number, count in counted:
        if 0 < abs(number) < math.inf:
            log = round(math.log10(abs(number)) * LOG_UNITS)
            log_sum += log * count
            log_squares += log * log * count
        else:
            zeros += count
    return zeros, log_sum, log_squares


def _plain(value: Any) -> Any:
    """5.0 is the same value as 5."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hash(value: Any) -> int:
    return zlib.crc32(str(_plain(value)).encode(errors="replace"))
