"""Gathers what a schedule's watches find in one job into a report for each channel.

A report has the same size however many items match: it counts them all, and keeps only a few.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from pydantic import BaseModel

from scheduler.policy.alerts import FieldChange, WatchedItem
from scheduler.policy.change_rows import show_key, storable
from scheduler.policy.excerpts import as_text
from scheduler.policy.fields import Fields, as_typed, value_at
from scheduler.policy.watch_rules import Watch
from scheduler.policy.watches import Matcher, describe, headline, relative_move

ITEMS_SHOWN = 5
FIELDS_SHOWN = 3
HEADLINES_SHOWN = 3
MAX_TEXT_LENGTH = 80
MAX_LINK_LENGTH = 400
NAME_FIELDS = ("name", "title")
LINK_FIELDS = ("url", "link")
LINK = re.compile(r"(https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::[0-9]+)?)([/?#].*)?", re.IGNORECASE)
# Any other character is percent-encoded, since chat services read some as mentions or markup.
SAFE_IN_LINKS = "%/?#&=:;,+$!"
USUAL_CHANNELS = ""


class Example(BaseModel):
    item: WatchedItem
    watch: str
    """The description of the first watch that it matched."""
    size: float
    """How far its number has moved, as a share. The largest moves are shown."""


class WatchReport(BaseModel):
    count: int = 0
    """Each item counts once, however many watches it matches."""
    by_watch: dict[str, int] = {}
    examples: list[Example] = []

    def add(self, watches: Sequence[str], size: float, item: Callable[[], WatchedItem]) -> None:
        """``item`` is called only for one that may be shown, since describing it is costly."""
        self.count += 1
        for name in watches:
            self.by_watch[name] = self.by_watch.get(name, 0) + 1
        sizes = [each.size for each in self.examples if each.watch == watches[0]]
        if len(self.examples) == ITEMS_SHOWN and sizes and size <= min(sizes):
            return
        example = Example(item=item(), watch=watches[0], size=size)
        # The watches take turns, so that one with many matches does not hide the others.
        places: Counter[str] = Counter()
        ranked = []
        for each in sorted([*self.examples, example], key=lambda each: -each.size):
            places[each.watch] += 1
            ranked.append((places[each.watch], each))
        self.examples = [each for _, each in sorted(ranked, key=lambda pair: pair[0])][:ITEMS_SHOWN]

    def title(self, schedule: str) -> str:
        parts = [headline(name, count) for name, count in self.by_watch.items()]
        more = ["and more"] if parts[HEADLINES_SHOWN:] else []
        return f"{schedule}: {', '.join([*parts[:HEADLINES_SHOWN], *more])}"

    def cause(self) -> str:
        more = self.count - len(self.examples)
        parts = [each.item.summary for each in self.examples]
        return "; ".join([*parts, *([f"and {more:,} more"] if more else [])]) + "."


class Watcher:
    """Applies a schedule's watches to one item after another."""

    def __init__(self, schedule: str, watches: Sequence[Watch], stored: dict[str, Any]) -> None:
        """``stored`` is the result of ``dump`` for the items that came before."""
        self._schedule, self._matchers = schedule, list(map(Matcher, watches))
        self.reports = {name: WatchReport.model_validate(each) for name, each in stored.items()}

    def dump(self) -> dict[str, Any]:
        return {channel: report.model_dump() for channel, report in self.reports.items()}

    def may_match(self, change: dict[str, Any]) -> bool:
        """Tell from the fields that differ whether the whole item is worth reading."""
        old, new = sides_of(change)
        return any(each.fires(old, new) for each in self._matchers)

    def add(self, key: Sequence[Any], old: Fields | None, new: Fields | None) -> None:
        """Of an item that is not gone, ``new`` is whole, and ``old`` has the watched fields."""
        item = new or old or {}
        fired = [
            each.watch for each in self._matchers if each.fires(old, new) and each.covers(item)
        ]
        for channel in dict.fromkeys(watch.channel for watch in fired):
            own = [watch for watch in fired if watch.channel == channel]
            names = list(dict.fromkeys(storable(describe(each), 200) for each in own))
            fields = list(dict.fromkeys(each.field for each in own if each.field))[:FIELDS_SHOWN]
            moves = (relative_move(value_at(old, each), value_at(new, each)) for each in fields)
            size = float(min(max(map(abs, filter(None, moves)), default=0), 10**9))
            if (name := channel or USUAL_CHANNELS) not in self.reports:
                self.reports[name] = WatchReport()
            self.reports[name].add(names, size, partial(self._describe_item, key, old, new, fields))

    def _describe_item(
        self, key: Sequence[Any], old: Fields | None, new: Fields | None, fields: Sequence[str]
    ) -> WatchedItem:
        item = new or old or {}
        return WatchedItem(
            key=storable(show_key(key), MAX_TEXT_LENGTH),
            change="new" if old is None else "gone" if new is None else "changed",
            name=_short(next(filter(None, _texts(item, NAME_FIELDS)), None)),
            url=next(filter(None, map(safe_link, _texts(item, LINK_FIELDS))), None),
            chart=_chart_path(self._schedule, key),
            fields=[_field_change(name, old, new) for name in fields],
        )


def sides_of(change: dict[str, Any]) -> tuple[Fields | None, Fields | None]:
    """Return the old and the new values of the fields that differ, or None for an absent item."""
    old = {name: pair[0] for name, pair in change["fields"].items()}
    new = {name: pair[1] for name, pair in change["fields"].items()}
    return None if change["change"] == "new" else old, None if change["change"] == "gone" else new


def safe_link(text: str) -> str | None:
    """Return a scraped link in a form that is only a link, or None unless it is http or https."""
    if len(text) > MAX_LINK_LENGTH or not (match := LINK.fullmatch(text)):
        return None
    link = match[1] + quote(match[2] or "", SAFE_IN_LINKS, errors="replace")
    return link if len(link) <= MAX_LINK_LENGTH else None


def _texts(item: Fields, names: Sequence[str]) -> list[str]:
    return [value.strip() for name in names if isinstance(value := item.get(name), str)]


def _short(value: Any) -> str | None:
    if value is None:
        return None
    return storable(" ".join(as_text(value)[: 10 * MAX_TEXT_LENGTH].split()), MAX_TEXT_LENGTH)


def _field_change(name: str, old: Fields | None, new: Fields | None) -> FieldChange:
    before, after = value_at(old, name), value_at(new, name)
    move = relative_move(before, after)
    percent = float(round(100 * move, 1)) if move and abs(move) < 10**6 else None
    return FieldChange(field=name, old=_short(before), new=_short(after), percent=percent)


def _chart_path(schedule: str, key: Sequence[Any]) -> str | None:
    query = urlencode({"key": as_typed(key)}, doseq=True, errors="replace")
    path = f"/data/{schedule}/item?{query}"
    return path if len(path) <= MAX_LINK_LENGTH else None
