"""Lays a page out as one text, with a box for each element that says which part is its own.

Whatever looks for words or numbers can then search a single string, and ask for the box at a match.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from lxml import etree
from lxml.html import HtmlElement

MOST_BOXES = 40_000
LONGEST_TEXT = 500_000
LONGEST_LINE = 300
UNSEEN = {"head", "script", "style", "template", "noscript", "svg", "textarea", "iframe", "title"}
INLINE = {
    *("a", "abbr", "b", "bdi", "em", "font", "i", "link"),
    *("meta", "small", "span", "strong", "sup", "u"),
}
# Where classes are generated, the names that a shop's own tests use may still say what a box is.
NAMING = ("class", "id", "data-testid", "data-test", "data-qa")
HINT = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
HIDING_STYLE = re.compile(r"display: ?none|visibility: ?hidden", re.I)
HIDING_CLASSES = {"hidden", "hide", "d-none", "is-hidden"}
SHOWN_WHEN_WIDE = re.compile(r"\b(d-)?(sm|md|lg|xl)[-:](block|flex|inline|grid)")
CENTS_HINT = re.compile(r"\bcent|decimal|fraction|penn|\bsup\b")
CENTS = re.compile(r"(?P<point>[.,]?)\d\d ?(?P<rest>[^\d%]{0,3})")
LAST_NUMBER = re.compile(r"(?P<digits>\d(?:[\d.,]*\d)?)(?P<point>[.,]?)(?P<gap>\s*)\Z")
# Marks of direction and the like are dropped, and wide or Arabic punctuation is made plain.
UNPRINTED = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
WIDE_MARK = re.compile(r"(?<=\d)[\uff0c\uff0e\u066b\u066c](?=\d)|[\uff04\uffe1\uffe5\uffe6]")
PLAIN_MARKS = dict(zip("\uff0c\uff0e\u066b\u066c\uff04\uffe1\uffe5\uffe6", ",..,$£¥₩", strict=True))
HAS_CENTS = re.compile(r"[.,]\d\d?\Z")


@dataclass(eq=False, slots=True)
class Box:
    element: HtmlElement
    tag: str
    hints: str  # the words of its class, id and test id, in lower case
    parent: "Box | None"
    hidden: bool
    start: int
    end: int = 0
    children: list["Box"] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.end - self.start

    def lineage(self, most: int) -> Iterator["Box"]:
        """Itself, and then its ancestors."""
        box: Box | None = self
        for _ in range(most):
            if box is None:
                return
            yield box
            box = box.parent


class Layout:
    def __init__(self, page: HtmlElement) -> None:
        self.boxes: list[Box] = []  # in the order of the document
        self._pieces: list[str] = []
        self._starts: list[int] = []
        self._owners: list[Box] = []
        self._length = 0
        self._lay_out(page)
        self.text = "".join(self._pieces)

    def text_of(self, box: Box, longest: int = LONGEST_LINE) -> str:
        """On one line, and empty if it is too long to be a value."""
        return " ".join(self.text[box.start : box.end].split()) if box.size <= longest else ""

    def box_at(self, position: int) -> Box:
        return self._owners[bisect_right(self._starts, position) - 1]

    def before(self, position: int) -> str:
        """The line up to there."""
        return self.text[max(position - LONGEST_LINE, 0) : position].rpartition("\n")[2]

    def after(self, position: int) -> str:
        return self.text[position : position + LONGEST_LINE].partition("\n")[0]

    def _lay_out(self, page: HtmlElement) -> None:
        open_boxes: list[Box] = []
        walk = etree.iterwalk(page, events=("start", "end"))
        for event, element in islice(walk, 2 * MOST_BOXES):
            if event == "start":
                open_boxes.append(self._open(element, open_boxes[-1] if open_boxes else None))
                if element.tag in UNSEEN and element.tag != "head":
                    walk.skip_subtree()
                continue
            self._close(open_boxes.pop())
            if open_boxes:
                self._write(element.tail, open_boxes[-1])
        for box in open_boxes:
            box.end = self._length

    def _open(self, element: HtmlElement, parent: Box | None) -> Box:
        tag = element.tag
        hidden = bool(parent and parent.hidden) or _is_hidden(element)
        box = Box(element, tag, _hints(element), parent, hidden, self._length)
        self.boxes.append(box)
        if parent:
            parent.children.append(box)
        if tag not in INLINE:
            self._append("\n", box)
        box.start = self._length
        is_button = tag == "input" and element.get("type") in ("submit", "button", "image")
        self._write(
            (element.get("value") or element.get("alt")) if is_button else element.text, box
        )
        return box

    def _close(self, box: Box) -> None:
        box.end = self._length
        if box.tag not in INLINE:
            self._append("\n", box)

    def _write(self, text: str | None, box: Box) -> None:
        if not text or box.tag in UNSEEN or self._length >= LONGEST_TEXT:
            return
        if not (text := _plain(text[:LONGEST_TEXT])):
            return
        words = " ".join(text.split())
        if words.lstrip(".,")[:1].isdigit() and self._join_numbers(words, box):
            text = text.lstrip()
        if text[0].isspace():
            self._append(" ", box)
        self._append(words, box)
        if text[-1].isspace():
            self._append(" ", box)

    def _join_numbers(self, words: str, box: Box) -> bool:
        """Digits that follow those of another element are its cents, or else a new number."""
        last = LAST_NUMBER.search("".join(piece[-12:] for piece in self._pieces[-4:]))
        if not last:
            return False
        cents = None if HAS_CENTS.search(last["digits"]) else CENTS.fullmatch(words)
        is_marked = box.tag == "sup" or CENTS_HINT.search(box.hints)
        if cents and (is_marked or cents["point"] or not (last["gap"] or cents["rest"])):
            self._take_back_gap()
            if not (last["point"] or cents["point"]):
                self._append("," if "." in last["digits"] else ".", box)
            return True
        if words[0].isdigit() and not last["point"] and (not last["gap"] or "price" in box.hints):
            self._append("\n", box)
        return False

    def _take_back_gap(self) -> None:
        while self._pieces[-1].isspace():
            self._length -= len(self._pieces.pop())
            del self._starts[-1], self._owners[-1]

    def _append(self, piece: str, box: Box) -> None:
        last = self._pieces[-1] if self._pieces else "\n"
        if not piece or (piece.isspace() and last in ("\n", piece)):
            return
        self._pieces.append(piece)
        self._starts.append(self._length)
        self._owners.append(box)
        self._length += len(piece)


def _plain(text: str) -> str:
    if text.isascii():
        return text
    return WIDE_MARK.sub(lambda mark: PLAIN_MARKS[mark[0]], UNPRINTED.sub("", text))


def _hints(element: HtmlElement) -> str:
    names = " ".join(element.get(name, "")[:200] for name in NAMING)
    return " ".join(HINT.findall(names)).lower()


def _is_hidden(element: HtmlElement) -> bool:
    if element.tag in ("html", "body"):  # some are hidden until a script has run
        return False
    if element.get("hidden") is not None or HIDING_STYLE.search(element.get("style", "")):
        return True
    classes = element.get("class", "")
    return not HIDING_CLASSES.isdisjoint(classes.split()) and not SHOWN_WHEN_WIDE.search(classes)
