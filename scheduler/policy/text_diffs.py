"""Shows how a long text has changed: the passages that differ, each with a few words around it."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice
from typing import Any, NamedTuple

MIN_LENGTH = 120  # shorter values are shown whole
MAX_PASSAGES = 20
CONTEXT_LENGTH = 60
MAX_CHANGE_LENGTH = 1000
WINDOW = 100  # lines or words; matching takes quadratic time or worse
MAX_SPANS = 50  # of words, within one run of lines
LINE = re.compile(r"[^\n]*\n|[^\n]+")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
WORD = re.compile(r" *(?:[\u3000-\u9fff]|[^\s\u3000-\u9fff]+)|\s")
CUT_WORD = r"\A(\S{0,20}(?=\s))?"

Span = tuple[int, int, int, int]  # the start and the end in the old text, and then in the new


class Passage(NamedTuple):
    before: str
    removed: str
    added: str
    after: str


class TextDiff(NamedTuple):
    passages: list[Passage]
    has_more: bool


def are_texts(old: Any, new: Any) -> bool:
    """Whether both values are prose, and one of them is long or has several lines."""
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    is_long = max(len(old), len(new)) > MIN_LENGTH and " " in old + new
    return is_long or "\n" in old + new


def diff_texts(old: str, new: str) -> TextDiff:
    spans = list(islice(_differences(old, new), MAX_PASSAGES + 1))
    passages = [_passage(old, new, span) for span in spans[:MAX_PASSAGES]]
    return TextDiff(passages, has_more=len(spans) > MAX_PASSAGES)


def _differences(old: str, new: str) -> Iterator[Span]:
    """Compare the lines, and then the words of the lines that differ."""
    for start, end, new_start, new_end in _unequal(LINE.findall(old), LINE.findall(new)):
        words = WORD.findall(old[start:end]), WORD.findall(new[new_start:new_end])
        spans = list(islice(_unequal(*words), MAX_SPANS))
        if len(spans) == MAX_SPANS:  # the lines were rewritten
            spans = [(0, end - start, 0, new_end - new_start)]
        for a, b, c, d in _joined(spans):
            yield start + a, start + b, new_start + c, new_start + d


def _unequal(old: Sequence[str], new: Sequence[str]) -> Iterator[Span]:
    """Yield the spans that differ, in characters. Only a window of each text is matched at once."""
    a = b = at = new_at = 0
    while True:
        while a < len(old) and b < len(new) and old[a] == new[b]:
            at, new_at, a, b = at + len(old[a]), new_at + len(new[b]), a + 1, b + 1
        if a == len(old) and b == len(new):
            return
        matcher = SequenceMatcher(None, old[a : a + WINDOW], new[b : b + WINDOW], autojunk=False)
        *opcodes, last = matcher.get_opcodes()
        # The end of a window may differ only because it is cut off, so it is matched again.
        for kind, start, end, new_start, new_end in opcodes or [last]:
            removed, added = old[a : a + end - start], new[b : b + new_end - new_start]
            a, b = a + len(removed), b + len(added)
            span = at, (at := at + _length(removed)), new_at, (new_at := new_at + _length(added))
            if kind != "equal":
                yield span


def _joined(spans: Sequence[Span]) -> list[Span]:
    """Join the spans that are only a few words apart, since a rewritten sentence has many."""
    joined: list[Span] = []
    for start, end, new_start, new_end in spans:
        if joined and start - joined[-1][1] < CONTEXT_LENGTH:
            start, _, new_start, _ = joined.pop()
        joined.append((start, end, new_start, new_end))
    return joined


def _length(parts: Sequence[str]) -> int:
    return sum(map(len, parts))


def _passage(old: str, new: str, span: Span) -> Passage:
    start, end, new_start, new_end = span
    before, after = new[:new_start], new[new_end:]
    return Passage(
        before
        if len(before) <= CONTEXT_LENGTH
        else re.sub(CUT_WORD, "…", before[-CONTEXT_LENGTH:]),
        _shortened(old[start:end], MAX_CHANGE_LENGTH),
        _shortened(new[new_start:new_end], MAX_CHANGE_LENGTH),
        _shortened(after, CONTEXT_LENGTH),
    )


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else re.sub(r"\s\S{0,20}\Z", "", text[:length]) + "…"
