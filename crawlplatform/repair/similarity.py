"""Scores, from 0 to 1, how well elements of the new page take the place of the old ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

from crawlplatform.repair.names import words_of
from crawlplatform.repair.page import Page, is_url
from crawlplatform.repair.queries import Element, Output, Part

MAX_NUMBER_LENGTH = 24
MIN_PROSE_LENGTH = 40
MIN_OVERLAP = 0.45
MIN_SHORT_OVERLAP = 0.75
# A number or a link that has changed scores this much if the texts around it are as before.
SAME_PLACE = 0.7
SAME_SHAPE = 0.4
NUMBER = re.compile(r"\d([\d.,']*\d)?")
ADDRESS_WORD = re.compile(r"\d+|[^\W\d_]+")
DATA_ATTRIBUTE = re.compile(r"href|src|content|value|datetime|data-.*")


@dataclass(frozen=True)
class Value:
    """What a query gets from one element."""

    page: Page
    element: Element
    output: Output

    @property
    def text(self) -> str:
        return self.page.value(self.element, self.output)

    @property
    def is_number(self) -> bool:
        """Whether it is a price, a count or the like, which another element may equal by chance."""
        return not is_url(self.output) and is_number(self.text)


@lru_cache(maxsize=50_000)
def is_number(text: str) -> bool:
    is_short = len(text) <= MAX_NUMBER_LENGTH and sum(map(str.isalpha, text)) <= 5
    return is_short and any(map(str.isdigit, text))


def similarity(old: Value, new: Value, *, is_in_list: bool) -> float:
    """A value in a list may differ more, because the rest of the list is evidence too."""
    # The spider may follow a link that it has selected, which another element would not allow.
    loses_link = old.output.part == Part.ELEMENT and "href" in {*old.element.keys()} - {
        *new.element.keys()
    }
    return _value_similarity(old, new, is_in_list) * (0.93 if loses_link else 1)


def _value_similarity(old: Value, new: Value, is_in_list: bool) -> float:
    before, after = squeezed(old.text), squeezed(new.text)
    if not (before and after):
        return 0
    if is_url(old.output):
        has_same_label = old.page.text(old.element) == new.page.text(new.element)
        if before == after:
            return 1 if has_same_label else 0.98
        is_related = is_url(new.output) and _address_words(old) & _address_words(new)
        return SAME_PLACE if is_related and has_same_label and old.page.text(old.element) else 0
    if old.is_number:
        return _number_similarity(old, new) if new.is_number else 0
    if before == after:
        return 1
    if not 1 / 3 <= len(before) / len(after) <= 3:
        return 0
    share = overlap(before, after)
    if is_in_list or len(before) >= MIN_PROSE_LENGTH:
        return 0.95 * share if share >= MIN_OVERLAP else 0
    # "By Ann Lee" is not a new form of "Ann Lee", but a heading may have been reworded.
    return 0.9 * share if share >= MIN_SHORT_OVERLAP and _is_same_heading(old, new) else 0


def align(old: Sequence[Value], new: Sequence[Value]) -> list[tuple[float, int, int]]:
    """Pair old and new values, the most similar first. Return each pair's score and positions."""
    scored = (
        (similarity(before, after, is_in_list=len(old) > 1), i, j)
        for i, before in enumerate(old)
        for j, after in enumerate(new)
    )
    pairs, used_old, used_new = [], set(), set()
    for score, i, j in sorted(scored, key=lambda each: (-each[0], abs(each[1] - each[2]))):
        if score and i not in used_old and j not in used_new:
            pairs.append((score, i, j))
            used_old.add(i)
            used_new.add(j)
    return pairs


def list_similarity(old: Sequence[Value], new: Sequence[Value]) -> float:
    """Entries may have come and gone, but a new one must be built like those that have stayed."""
    if not (pairs := align(old, new)):
        return 0
    strangers = _count_strangers(new, [new[j] for _, _, j in pairs])
    total = sum(score for score, _, _ in pairs)
    if len(old) == 1:
        return total / len(new) ** 2
    by_entry = 2 * total / (len(old) + len(new))
    # Entries that were split or merged still make up the same text.
    as_a_whole = overlap(*(squeezed("".join(v.text for v in values)) for values in (old, new)))
    is_prose = fmean(len(each.text) for each in old) >= MIN_PROSE_LENGTH
    score = (by_entry + as_a_whole) / 2 if is_prose and len(pairs) > 1 else by_entry
    return score * (1 - strangers / len(new))


def resemblance(old: Value, new: Value, query_words: frozenset[str]) -> float:
    """Compare two elements in all but their values: names, tags, attributes and surroundings."""
    own = words_of(old.element) | query_words
    near = words_of(old.element, levels=3)
    data = {value for name, value in old.element.items() if DATA_ATTRIBUTE.fullmatch(name)}
    return fmean(
        [
            _share(own, words_of(new.element)),
            _share(near, words_of(new.element, levels=3)),
            _share(data, set(new.element.values())),
            old.element.tag == new.element.tag,
            _same_neighbours(old, new) / 2,
        ]
    )


def overlap(first: str, second: str) -> float:
    """Return the Dice coefficient of two texts' sequences of three characters."""
    ours, theirs = _trigrams(first), _trigrams(second)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def _number_similarity(old: Value, new: Value) -> float:
    before, after, neighbours = squeezed(old.text), squeezed(new.text), _same_neighbours(old, new)
    if before == after:
        return SAME_PLACE + (1 - SAME_PLACE) * neighbours / 2
    if shape(before) != shape(after):
        return 0
    return SAME_PLACE if neighbours == 2 else SAME_SHAPE


def shape(number: str) -> str:
    return NUMBER.sub("0", squeezed(number))


def _same_neighbours(old: Value, new: Value) -> int:
    """Count the sides on which the adjacent text is as before. Numbers in it may have changed."""
    sides = (Page.texts_before, Page.texts_after)
    return sum(
        [*map(shape, side(old.page, old.element)[:1])]
        == [*map(shape, side(new.page, new.element)[:1])]
        for side in sides
    )


def _is_same_heading(old: Value, new: Value) -> bool:
    has_same_numbers = re.findall(r"\d+", old.text) == re.findall(r"\d+", new.text)
    return has_same_numbers and old.element.tag == new.element.tag in ("h1", "h2", "h3")


def _address_words(link: Value) -> set[str]:
    """Return the words and numbers in which a link's address differs from that of its page."""
    return {*ADDRESS_WORD.findall(link.text)} - {*ADDRESS_WORD.findall(link.page.url)}


def _count_strangers(values: Sequence[Value], paired: Sequence[Value]) -> int:
    """Count the entries that are built unlike the paired ones, or stand in a list of their own."""
    kinds, parents = {_kind(e.element) for e in paired}, {e.element.getparent() for e in paired}
    are_siblings = 2 * len(parents) <= len(paired)
    return sum(
        _kind(each.element) not in kinds
        or (are_siblings and each.element.getparent() not in parents)
        for each in values
    )


def _kind(element: Element) -> tuple[str, ...]:
    return (element.tag, *(each.tag for each in element.iterancestors()))


def _share(wanted: frozenset[str] | set[str], found: frozenset[str] | set[str]) -> float:
    return len(wanted & found) / len(wanted) if wanted else 0


@lru_cache(maxsize=50_000)
def squeezed(text: str) -> str:
    """A redesign often changes the spaces between elements, and the case of labels."""
    return text.replace(" ", "").casefold()


@lru_cache(maxsize=5000)
def _trigrams(text: str) -> frozenset[str]:
    return frozenset(text[at : at + 3] for at in range(max(len(text) - 2, 1)))
