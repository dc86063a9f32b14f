"""Chooses the selector that replaces one broken query, or says why none is safe."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import TypeVar

from crawlplatform.repair import names
from crawlplatform.repair.calls import Call
from crawlplatform.repair.candidates import Candidates
from crawlplatform.repair.objections import Objections
from crawlplatform.repair.page import is_url, overlaps
from crawlplatform.repair.queries import Element, Output, Part, Query
from crawlplatform.repair.selectors import IDENTIFIER, Selector
from crawlplatform.repair.similarity import (
    SAME_SHAPE,
    Value,
    align,
    list_similarity,
    resemblance,
    similarity,
)

T = TypeVar("T")

MAX_CALLS = 120  # that vote on the finalists
FIRST_ROUND_CALLS = 5
VALUES_PER_CALL = 4  # that are looked up in the new page
ELEMENTS_PER_VALUE = 10
PLACES_FOR_LONG_SELECTORS = 6
MAX_PLAIN_COST = 4.5
MAX_FINALISTS = 40
MAX_LIST_LENGTH = 200
MIN_SCORE = 0.55
# A selector with a different result must score lower by this much, or resemble the old one less.
SCORE_MARGIN = 0.08
RESEMBLANCE_MARGIN = 0.12
# Among selectors with about the same score, these two decide.
RESEMBLANCE_WEIGHT, COST_WEIGHT = 0.04, 0.006
# If a better match for a text has been refused, a selector may score only this much lower.
MAX_SHORTFALL = 0.2

GONE = "No element has its values any more, whole and by themselves."
AMBIGUOUS = "Its values are in more than one place, and nothing tells which is meant."
LOOK_ALIKE = "The best match looks like {}."
NO_SELECTOR = "No short selector matches its values and nothing else."


@dataclass(frozen=True)
class Place:
    """An element of a new page whose value is like one of the old ones."""

    score: float
    value: Value
    call: Call


@dataclass(frozen=True)
class Rated:
    selector: Selector
    score: float
    resemblance: float
    results: list[list[Element]]
    """For each call, the elements that it selects."""
    objection: str

    @property
    def rank(self) -> float:
        return self.score + RESEMBLANCE_WEIGHT * self.resemblance - COST_WEIGHT * self.selector.cost


@dataclass(frozen=True)
class Choice:
    text: str | None
    why_not: str = ""


class Search:
    def __init__(
        self, query: Query, calls: Sequence[Call], taken: Mapping[Element, Element]
    ) -> None:
        self._query = query
        matched = _evenly([each for each in calls if each.old], MAX_CALLS)
        self._matched = [replace(each, old=each.old[:MAX_LIST_LENGTH]) for each in matched]
        self._unmatched = _evenly([each for each in calls if not each.old], MAX_CALLS // 2)
        self._calls = [*self._matched, *self._unmatched]
        values = [value for call in self._matched for value in call.old]
        self._output = values[0].output
        self._objections, self._words = Objections(values, taken), names.words_in(query.text)
        self._candidates = Candidates(self._words | names.words_of(values[0].element))
        self._judge = cache(self._judge_call)

    def choose(self) -> Choice:
        first_round = _evenly(self._matched, FIRST_ROUND_CALLS)
        if not (places := list(self._places(first_round))):
            return Choice(None, GONE)
        finalists = _finalists(self._first_round(places, first_round))
        rated = sorted((self._rate(each, self._calls) for each in finalists), key=lambda r: -r.rank)
        good = [each for each in rated if each.score >= MIN_SCORE]
        # A former price may well match better than the current one, which has changed.
        lowest = 0 if self._objections.is_number or not good else good[0].score - MAX_SHORTFALL
        if not (safe := [each for each in good if not each.objection and each.score >= lowest]):
            return Choice(None, LOOK_ALIKE.format(good[0].objection) if good else NO_SELECTOR)
        if any(self._is_rival(safe[0], other) for other in safe[1:]):
            return Choice(None, AMBIGUOUS)
        same = (each for each in safe if each.results == safe[0].results)
        text = next(filter(None, map(self._written, same)), None)
        return Choice(text, "" if text else NO_SELECTOR)

    def _places(self, calls: Sequence[Call]) -> Iterator[Place]:
        for call in calls:
            new = list(self._values_in(call))
            for old in _evenly(call.old, VALUES_PER_CALL):
                scores = [similarity(old, each, is_in_list=len(call.old) > 1) for each in new]
                best = heapq.nlargest(ELEMENTS_PER_VALUE, range(len(new)), scores.__getitem__)
                yield from (
                    Place(scores[at], new[at], call) for at in best if scores[at] > SAME_SHAPE
                )

    def _first_round(self, places: Sequence[Place], calls: Sequence[Call]) -> list[Rated]:
        """Long selectors are many, so they are tried only if no short one is plainly right."""

        def rate(kind: Callable[..., Iterator[Selector]], some: Sequence[Place]) -> list[Rated]:
            selectors = (each for place in some for each in kind(place.value, place.call.context))
            return [self._rate(each, calls) for each in dict.fromkeys(selectors)]

        rated = rate(self._candidates.short, places)
        best = max(rated, key=lambda each: each.rank, default=None)
        if best and best.score > 0.9 and best.selector.cost <= MAX_PLAIN_COST:
            return rated
        likeliest = heapq.nlargest(PLACES_FOR_LONG_SELECTORS, places, lambda place: place.score)
        return rated + rate(self._candidates.long, likeliest)

    def _values_in(self, call: Call) -> Iterator[Value]:
        """Yield whatever a query of this kind could read. A value may have changed attributes."""
        for element in call.context.iter("*"):
            if element.tag in ("html", "body") and not self._output.attribute:
                continue
            if self._output.part != Part.ATTRIBUTE:
                yield Value(call.page, element, self._output)
                continue
            for name in filter(IDENTIFIER.fullmatch, element.keys()):
                yield Value(call.page, element, replace(self._output, attribute=name))

    def _rate(self, selector: Selector, calls: Sequence[Call]) -> Rated:
        results = [selector.select(call.page, call.context) for call in calls]
        pairs = list(zip(calls, results, strict=True))
        votes = [
            self._judge(call, tuple(found), selector.output) for call, found in pairs if call.old
        ]
        # Where the old query found nothing, a value may have appeared since, but not as a rule.
        stray = [bool(found) for call, found in pairs if not call.old]
        score = fmean(vote[0] for vote in votes) * (1 - sum(stray) / (len(stray) + 1) / 2)
        objections = Counter(vote[2] for vote in votes if vote[2])
        objection = objections.most_common(1)[0][0] if objections else ""
        objection = objection or self._objections.to_selector(selector, pairs)
        return Rated(selector, score, fmean(vote[1] for vote in votes), results, objection)

    def _judge_call(
        self, call: Call, found: tuple[Element, ...], output: Output
    ) -> tuple[float, float, str]:
        """Return a result's score, its resemblance to the old one, and any objection to it."""
        if not 0 < len(found[:MAX_LIST_LENGTH]) <= 3 * len(call.old) + 2:
            return 0, 0, ""
        every = [Value(call.page, each, output) for each in found]
        new = every[:MAX_LIST_LENGTH]
        if not (pairs := [(call.old[i], new[j]) for _, i, j in align(call.old, new)]):
            return 0, 0, ""
        alike = fmean(resemblance(*pair, self._words) for pair in pairs[:VALUES_PER_CALL])
        return list_similarity(call.old, new), alike, self._objections.to_result(call, every, pairs)

    def _is_rival(self, best: Rated, other: Rated) -> bool:
        """Whether another selector reads other elements, and is about as likely to be right."""
        is_worse = best.score - other.score > SCORE_MARGIN
        if is_worse or best.resemblance - other.resemblance > RESEMBLANCE_MARGIN:
            return False
        apart = [
            (call, ours, theirs)
            for call, ours, theirs in zip(self._calls, best.results, other.results, strict=True)
            if ours and theirs and not overlaps(ours, theirs)
        ]
        is_other_link = other.score >= best.score and self._labels_differ(apart)
        if (
            apart
            and self._objections.may_be_chance
            and (self._objections.is_number or is_other_link)
        ):
            return True
        # A text that is repeated, as a name is in a heading and a breadcrumb, is one value.
        return best.score - other.score < 1 - best.score and any(
            call.texts(ours, best.selector.output) != call.texts(theirs, other.selector.output)
            for call, ours, theirs in apart
        )

    def _labels_differ(self, apart: Sequence[tuple[Call, list[Element], list[Element]]]) -> bool:
        """The links "2" and "Next" have the same address, but only on the first page."""
        label = Output(Part.ALL_TEXT)
        return is_url(self._output) and any(
            call.texts(ours, label) != call.texts(theirs, label)
            for call, ours, theirs in apart
            if all(each.tag == "a" for each in (*ours, *theirs))
        )

    def _written(self, rated: Rated) -> str | None:
        """Return the selector's plainest text that really selects what was rated."""
        is_relative = any(call.context is not call.page.root for call in self._calls)
        for text in rated.selector.texts(self._query.language, is_relative=is_relative):
            query = replace(self._query, text=text)
            if [query.run(call.context).elements for call in self._calls] == rated.results:
                return text
        return None


def _finalists(rated: Sequence[Rated]) -> list[Selector]:
    """Take the best few selectors for each distinct result, so that rivals are among them."""
    seen: Counter[object] = Counter()
    ordered = []
    for each in sorted(rated, key=lambda each: -each.rank):
        if each.score:
            seen[result := (each.selector.output, *map(tuple, each.results))] += 1
            ordered.append((each.score < MIN_SCORE, seen[result], each.selector))
    return [selector for *_, selector in sorted(ordered, key=lambda e: e[:2])[:MAX_FINALISTS]]


def _evenly(values: Sequence[T], limit: int) -> list[T]:
    count = min(len(values), limit)
    return [values[at * len(values) // count] for at in range(count)]
