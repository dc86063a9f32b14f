"""How many of a job's items have each field. Counting on arrival saves reading the items later."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Self

from pydantic import BaseModel

from scheduler.policy.fields import Fields, filled_names, is_filled, value_at

MAX_FIELDS = 300
MAX_NAME_LENGTH = 128


class FillRates(BaseModel, frozen=True):
    items: int = 0
    filled: dict[str, int] = {}
    crowded: bool = False
    """There were too many field names, so one that is not in ``filled`` may be uncounted."""

    def rate(self, name: str) -> float | None:
        if not self.items or (self.crowded and name not in self.filled):
            return None
        return self.filled.get(name, 0) / self.items

    def __add__(self, other: "FillRates") -> "FillRates":
        filled = Counter(self.filled)
        filled.update(other.filled)
        crowded = self.crowded or other.crowded
        return FillRates(items=self.items + other.items, filled=filled, crowded=crowded)

    def updated(self, items: Iterable[Fields], wanted: Collection[str], sign: int = 1) -> Self:
        """Add the items, or subtract them if ``sign`` is -1. ``wanted`` is always counted."""
        seen: Counter[str] = Counter()
        count = 0
        for item in items:
            count += 1
            seen.update(dict.fromkeys(_names(item, wanted), 1))
        filled, crowded = dict.fromkeys(wanted, 0) | self.filled, self.crowded
        for name, times in seen.items():
            if name in filled or (len(filled) < MAX_FIELDS and sign > 0):
                filled[name] = filled.get(name, 0) + sign * times
            else:
                crowded = True
        return type(self)(items=self.items + sign * count, filled=filled, crowded=crowded)


def _names(item: Fields, wanted: Collection[str]) -> Iterable[str]:
    yield from (name for name in wanted if is_filled(value_at(item, name)))
    yield from (
        name for name in filled_names(item) if len(name) <= MAX_NAME_LENGTH and name.isprintable()
    )
