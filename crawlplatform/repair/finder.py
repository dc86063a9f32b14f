"""Finds the queries that a redesign has broken, and a replacement for each.

A query on a card is judged only once the cards of the new page are known, and paired with the old
ones. So a container is repaired first, and then its fields.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from crawlplatform.protocol import Language
from crawlplatform.repair.calls import Call
from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Element, Query
from crawlplatform.repair.search import MAX_LIST_LENGTH, Choice, Search
from crawlplatform.repair.similarity import Value, align

# A query that has lost less than this share of its matches reads something that comes and goes.
MIN_LOST_SHARE = 0.5
MAX_SAMPLES = 3
PARTIAL_QUERY = Choice(None, "It picks among an element's texts, or reads several kinds of thing.")
UNIONS = {Language.CSS: ", ", Language.XPATH: " | "}


@dataclass(frozen=True, eq=False)
class PagePair:
    old: Page
    new: Page
    calls: Sequence[tuple[Query, Element]]
    """The queries that the spider made on the old page, each with the element that it searched."""


@dataclass(frozen=True)
class BrokenQuery:
    query: Query
    new: str | None
    why_not: str = ""
    samples: list[tuple[str, str]] = field(default_factory=list)
    """Values that it had on the old pages, each with the replacement's value on the new page."""


def find_broken(
    pairs: Sequence[PagePair],
    *,
    before: Mapping[Query, str] = {},
    after: Mapping[Query, str] = {},
) -> Iterator[BrokenQuery]:
    """``before`` and ``after`` are the replacements that the two jobs were already running on."""
    return _Finder(pairs, before, after).run()


class _Finder:
    def __init__(
        self, pairs: Sequence[PagePair], before: Mapping[Query, str], after: Mapping[Query, str]
    ) -> None:
        self._before, self._after = before, after
        self._uses: dict[Query, list[tuple[PagePair, Element]]] = defaultdict(list)
        self._counterparts = {pair.old.root: pair.new.root for pair in pairs}
        self._taken: dict[Element, Element] = {}
        for pair in pairs:
            for query, context in pair.calls:
                self._uses[query].append((pair, pair.old.root if query.is_absolute else context))

    def run(self) -> Iterator[BrokenQuery]:
        while ready := {query: calls for query in self._uses if (calls := self._calls(query))}:
            broken = {
                query: calls for query, calls in ready.items() if self._is_broken(query, calls)
            }
            # Queries that still work go first, so that no broken one is given their elements.
            for query, calls in ready.items():
                if query not in broken:
                    self._pair_results(_as_run(query, self._after), calls)
            for query, calls in broken.items():
                yield self._repair(query, calls)
            for query in ready:
                del self._uses[query]

    def _calls(self, query: Query) -> list[Call]:
        """Return the query's calls whose element has been found again on the new page."""
        calls = []
        for pair, context in dict.fromkeys(self._uses[query]):
            if (counterpart := self._counterparts.get(context)) is not None:
                old = _values(_as_run(query, self._before), pair.old, context)
                calls.append(Call(old, pair.old, context, pair.new, counterpart))
        return calls

    def _is_broken(self, query: Query, calls: Sequence[Call]) -> bool:
        current = _as_run(query, self._after)
        lost = [not current.run(call.context).elements for call in calls if call.old]
        return any(lost) and sum(lost) >= MIN_LOST_SHARE * len(lost)

    def _repair(self, query: Query, calls: Sequence[Call]) -> BrokenQuery:
        current = _as_run(query, self._after)
        unanswered = [call for call in calls if not current.run(call.context).elements]
        former = _as_run(query, self._before)
        is_whole = all(former.run(call.old_context).is_whole for call in calls)
        choice = Search(query, unanswered, self._taken).choose() if is_whole else PARTIAL_QUERY
        if choice.text and len(unanswered) < len(calls):
            choice = _for_both_layouts(current, choice.text, calls)
        matched = [call for call in calls if call.old]
        if choice.text is None:
            samples = [(call.old[0].text, "") for call in matched]
        else:
            pairs = self._pair_results(replace(query, text=choice.text), matched)
            samples = [(old.text, new.text) for old, new in pairs]
        return BrokenQuery(
            query, choice.text, choice.why_not, [*dict.fromkeys(samples)][:MAX_SAMPLES]
        )

    def _pair_results(self, query: Query, calls: Sequence[Call]) -> list[tuple[Value, Value]]:
        """Note which new element each old one has become."""
        pairs = []
        for call in calls:
            old, new = call.old[:MAX_LIST_LENGTH], _values(query, call.page, call.context)
            if len(old) == len(new) == 1:
                pairs.append((old[0], new[0]))
            else:
                aligned = sorted(align(old, new[: 2 * MAX_LIST_LENGTH]), key=lambda each: each[1])
                pairs += [(old[i], new[j]) for _, i, j in aligned]
        for before, after in pairs:
            self._counterparts.setdefault(before.element, after.element)
            if after.is_number and not after.output.attribute:
                self._taken[after.element] = before.element
        return pairs


def _for_both_layouts(current: Query, new: str, calls: Sequence[Call]) -> Choice:
    """Keep the old query too, if the new one fails on pages that have not been redesigned."""
    replacement = replace(current, text=new)
    both = replace(current, text=current.text + UNIONS[current.language] + new)
    held = [(call, found) for call in calls if (found := current.run(call.context).elements)]
    for query in (replacement, both):
        if all(query.run(call.context).elements == found for call, found in held):
            return Choice(query.text)
    return Choice(None, "Some pages still have the old markup, and no selector suits both kinds.")


def _as_run(query: Query, replacements: Mapping[Query, str]) -> Query:
    return replace(query, text=replacements.get(query, query.text))


def _values(query: Query, page: Page, context: Element) -> list[Value]:
    selection = query.run(context)
    return [Value(page, each, selection.output) for each in selection.elements]
