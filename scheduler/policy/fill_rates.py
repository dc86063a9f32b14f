"""How many of a job's items have each field, and a summary of the values that they have.

Counting on arrival saves reading the items later.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Annotated, Self

from pydantic import BaseModel

from crawlplatform.versions import Since
from scheduler.policy import value_rules
from scheduler.policy.fields import Fields, filled_names, is_filled, value_at
from scheduler.policy.specs import JobSpec
from scheduler.policy.value_rules import RuleCounts
from scheduler.policy.value_summaries import ValueSummary, choose_fields

MAX_FIELDS = 300
MAX_NAME_LENGTH = 128


class FillRates(BaseModel, frozen=True):
    items: int = 0
    filled: dict[str, int] = {}
    crowded: bool = False
    """There were too many field names, so one that is not in ``filled`` may be uncounted."""
    summaries: Annotated[dict[str, ValueSummary], Since("0.2.0")] = {}
    rules: Annotated[dict[str, RuleCounts], Since("0.2.0")] = {}
    """By the fields of ``checks.values``."""

    def rate(self, name: str) -> float | None:
        if not self.items or (self.crowded and name not in self.filled):
            return None
        return self.filled.get(name, 0) / self.items

    def summary(self, name: str) -> ValueSummary | None:
        """Return None unless it covers every item. Version 0.1.0 stores items without one."""
        found = self.summaries.get(name)
        return found if found and 0 < found.total == self.filled.get(name) else None

    def __add__(self, other: "FillRates") -> "FillRates":
        filled = Counter(self.filled)
        filled.update(other.filled)
        summaries, rules = dict(self.summaries), dict(self.rules)
        for name, summary in other.summaries.items():
            summaries[name] = summaries[name].plus(summary) if name in summaries else summary
        for name, counts in other.rules.items():
            rules[name] = rules.get(name, RuleCounts()).plus(counts)
        return FillRates(
            items=self.items + other.items,
            filled=filled,
            crowded=self.crowded or other.crowded,
            summaries=summaries,
            rules=rules,
        )

    def with_items(
        self,
        items: Sequence[Fields],
        spec: JobSpec,
        *,
        summarize: bool,
        clock: Callable[[], float],
        sign: int = 1,
    ) -> Self:
        """Add the items, or subtract them if ``sign`` is -1. ``clock`` gives CPU seconds."""
        wanted = [*spec.checks.fields, *spec.key_fields, *spec.checks.values]
        counted = self.updated(items, wanted, sign)
        summaries = dict(self.summaries)
        for name in choose_fields(summaries, counted.filled, spec) if summarize else ():
            batch = ValueSummary.of(name, [value_at(item, name) for item in items])
            summaries[name] = summaries[name].plus(batch, sign) if name in summaries else batch
        rules = value_rules.updated(self.rules, spec.checks.values, items, sign, clock)
        return counted.model_copy(update={"summaries": summaries, "rules": rules})

    def updated(self, items: Iterable[Fields], wanted: Collection[str], sign: int = 1) -> Self:
        """Return only the new counts of filled fields. ``wanted`` is always counted."""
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
