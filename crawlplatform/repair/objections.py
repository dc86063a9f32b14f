"""The reasons to refuse a selector however well its values match."""

from collections.abc import Mapping, Sequence
from functools import cache

from crawlplatform.repair import completeness, look_alikes
from crawlplatform.repair.calls import Call
from crawlplatform.repair.page import is_url, overlaps
from crawlplatform.repair.queries import Element
from crawlplatform.repair.selectors import Selector
from crawlplatform.repair.similarity import Value

# A selector that gets this many different values right does not do so by chance.
MIN_DISTINCT_VALUES = 3


class Objections:
    def __init__(self, values: Sequence[Value], taken: Mapping[Element, Element]) -> None:
        """``taken`` has the new elements whose numbers other queries read, and the old ones."""
        self.is_number = 2 * sum(each.is_number for each in values) > len(values)
        self.may_be_chance = len({each.text for each in values}) < MIN_DISTINCT_VALUES
        self._taken = taken
        self._leftovers = cache(lambda c: completeness.Leftovers(c.old, c.page, c.context))

    def to_result(
        self, call: Call, found: Sequence[Value], pairs: Sequence[tuple[Value, Value]]
    ) -> str:
        """Judge what a selector finds in one call. ``pairs`` has the old values that it matches."""
        if look_alike := next(filter(None, (look_alikes.explain(*pair) for pair in pairs)), ""):
            return look_alike
        if self.is_number and any(self._is_taken(*pair) for pair in pairs):
            return "the value of another selector"
        is_cut = any(completeness.is_cut(*pair) for pair in pairs)
        if is_cut or self._leftovers(call).are_outside(found):
            return "only a part of the old values"
        if self.may_be_chance and look_alikes.is_moved_to_menu(*pairs[0]):
            return "an entry of a menu or a sidebar"
        return ""

    def to_selector(self, selector: Selector, results: Sequence[tuple[Call, list[Element]]]) -> str:
        """Judge a selector by all of its calls together."""
        found = [(call, elements) for call, elements in results if call.old and elements]
        old = {tuple(each.text for each in call.old) for call, _ in found}
        new = {call.texts(elements, selector.output) for call, elements in found}
        if len(old) > 1 and len(new) == 1 and len(found) > 2:
            return "a constant, where the old values differed"
        if not self.may_be_chance:
            return ""
        if selector.is_positional and (self.is_number or is_url(selector.output)):
            return "one of several that only their order tells apart"
        if self.is_number and any(_had_other_match(selector, call) for call, _ in found):
            return "another number, which the page already had"
        return ""

    def _is_taken(self, old: Value, new: Value) -> bool:
        nested = () if new.output.attribute else (*new.element.iter(), *new.element.iterancestors())
        former = [self._taken[each] for each in nested if each in self._taken]
        return bool(former) and not overlaps(former, [old.element])


def _had_other_match(selector: Selector, call: Call) -> bool:
    known = selector.select(call.old_page, call.old_context)
    return bool(known) and not overlaps(known, [each.element for each in call.old])
