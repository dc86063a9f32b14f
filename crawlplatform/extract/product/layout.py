"""Flattens a page into one text, with a box for each element that records its span in that text.

Other modules search that one string for words or numbers, and then look up the box at a match.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from lxml import etree
from lxml.html import HtmlElement

from crawlplatform.extract.document import MAX_DEPTH

MIN_WRAPPER_SIZE = 500  # characters
MAX_BOXES = 40_000
MAX_TEXT_LENGTH = 500_000
MAX_LINE_LENGTH = 300
MAX_ATTRIBUTES = 40  # read from one element
NO_TEXT = {"head", "script", "style", "template", "noscript", "svg", "textarea", "iframe", "title"}
INLINE = {
    *("a", "abbr", "b", "bdi", "em", "font", "i", "link"),
    *("meta", "small", "span", "strong", "sup", "u"),
}
# If class names are generated, a shop's test ids may still say what an element is.
TEST_IDS = ("data-test", "data-qa", "data-cy", "data-e2e", "data-auto-id", "data-automation")
HINT = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
HIDING_STYLE = re.compile(r"display: ?none|visibility: ?hidden", re.I)
HIDING_CLASSES = {"hidden", "hide", "d-none", "is-hidden"}
SHOWN_WHEN_WIDE = re.compile(r"\b(d-)?(sm|md|lg|xl)[-:](block|flex|inline|grid)")
CENTS_HINT = re.compile(r"\bcent|decimal|fraction|penn|\bsup\b")
CENTS = re.compile(r"(?P<point>[.,]?)\d\d ?(?P<rest>[^\d%]{0,3})")
LAST_NUMBER = re.compile(r"(?P<digits>\d(?:[\d.,]*\d)?)(?P<point>[.,]?)(?P<gap>\s*)\Z")
# Direction marks and the like are dropped. Wide and Arabic punctuation is normalized.
INVISIBLE_CHARS = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
WIDE_SYMBOL = re.compile(r"(?<=\d)[\uff0c\uff0e\u066b\u066c](?=\d)|[\uff04\uffe1\uffe5\uffe6]")
PLAIN_FORMS = dict(zip("\uff0c\uff0e\u066b\u066c\uff04\uffe1\uffe5\uffe6", ",..,$£¥₩", strict=True))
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

    def is_in(self, *tags: str) -> bool:
        """Whether this box, its parent or its grandparent has one of the tags."""
        return any(each.tag in tags for each in self.ancestry(3))

    def ancestry(self, limit: int) -> Iterator["Box"]:
        """Yield this box and then its ancestors, up to ``limit`` boxes in all."""
        box: Box | None = self
        for _ in range(limit):
            if box is None:
                return
            yield box
            box = box.parent


class Layout:
    def __init__(self, page: HtmlElement) -> None:
        self.boxes: list[Box] = []  # in document order
        self._pieces: list[str] = []
        self._starts: list[int] = []
        self._owners: list[Box] = []
        self._length = 0
        self._lay_out(page)
        self.text = "".join(self._pieces)

    def text_of(self, box: Box, max_length: int = MAX_LINE_LENGTH) -> str:
        """Return the box's text on one line, or "" if it is too long to be a value."""
        return " ".join(self.text[box.start : box.end].split()) if box.size <= max_length else ""

    def box_at(self, position: int) -> Box:
        return self._owners[bisect_right(self._starts, position) - 1]

    def reveal(self, box: Box) -> None:
        """Unhide the large wrappers of this box, which a script shows when the page has loaded."""
        wrappers = {each for each in box.ancestry(MAX_DEPTH) if each.size >= MIN_WRAPPER_SIZE}
        for each in self.boxes:
            is_hidden = bool(each.parent and each.parent.hidden) or _is_hidden(each.element)
            each.hidden = is_hidden and each not in wrappers

    def edges(self, start: int, end: int) -> list[int]:
        """Return the positions inside this span at which an element starts or ends."""
        return self._starts[bisect_right(self._starts, start) : bisect_left(self._starts, end)]

    def before(self, position: int) -> str:
        """Return the text from the start of the line to this position."""
        return self.text[max(position - MAX_LINE_LENGTH, 0) : position].rpartition("\n")[2]

    def after(self, position: int) -> str:
        return self.text[position : position + MAX_LINE_LENGTH].partition("\n")[0]

    def _lay_out(self, page: HtmlElement) -> None:
        open_boxes: list[Box] = []
        walk = etree.iterwalk(page, events=("start", "end"))
        for event, element in islice(walk, 2 * MAX_BOXES):
            if event == "start":
                open_boxes.append(self._open(element, open_boxes[-1] if open_boxes else None))
                if element.tag in NO_TEXT and element.tag != "head":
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
        text = (element.get("value") or element.get("alt")) if is_button else element.text
        self._write(text, box)
        return box

    def _close(self, box: Box) -> None:
        box.end = self._length
        if box.tag not in INLINE:
            self._append("\n", box)

    def _write(self, text: str | None, box: Box) -> None:
        if not text or box.tag in NO_TEXT or self._length >= MAX_TEXT_LENGTH:
            return
        if not (text := _normalize(text[:MAX_TEXT_LENGTH])):
            return
        words = " ".join(text.split())
        if words.lstrip(".,")[:1].isdigit() and self._join_numbers(words, box):
            text = text.lstrip()
        if text[0].isspace() or self._starts_word(words):
            self._append(" ", box)
        self._append(words, box)
        if text[-1].isspace():
            self._append(" ", box)

    def _starts_word(self, words: str) -> bool:
        """A style sheet often puts the gap in <b>K-17</b><b>In stock</b>."""
        last = self._pieces[-1] if self._pieces else ""
        follows_word = len(last) > 1 and last[-1].isalnum()
        return follows_word and words[:2].isalpha() and words[:2].istitle() and len(words) > 1

    def _join_numbers(self, words: str, box: Box) -> bool:
        """Join digits to the previous element's number if they are its cents; True if so."""
        last = LAST_NUMBER.search("".join(piece[-12:] for piece in self._pieces[-4:]))
        if not last:
            return False
        cents = None if HAS_CENTS.search(last["digits"]) else CENTS.fullmatch(words)
        is_marked = box.tag == "sup" or CENTS_HINT.search(box.hints)
        if cents and (is_marked or cents["point"] or not (last["gap"] or cents["rest"])):
            self._remove_trailing_space()
            if not (last["point"] or cents["point"]):
                self._append("," if "." in last["digits"] else ".", box)
            return True
        if words[0].isdigit() and not last["point"] and (not last["gap"] or "price" in box.hints):
            self._append("\n", box)
        return False

    def _remove_trailing_space(self) -> None:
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


def _normalize(text: str) -> str:
    if text.isascii():
        return text
    return WIDE_SYMBOL.sub(lambda mark: PLAIN_FORMS[mark[0]], INVISIBLE_CHARS.sub("", text))


def _hints(element: HtmlElement) -> str:
    test_ids = [name for name in element.keys()[:MAX_ATTRIBUTES] if name.startswith(TEST_IDS)]
    names = " ".join(element.get(name, "")[:200] for name in ("class", "id", *test_ids))
    return " ".join(HINT.findall(names)).lower()


def _is_hidden(element: HtmlElement) -> bool:
    if element.tag in ("html", "body"):  # some are hidden until a script has run
        return False
    if element.get("hidden") is not None or HIDING_STYLE.search(element.get("style", "")):
        return True
    classes = element.get("class", "")
    return not HIDING_CLASSES.isdisjoint(classes.split()) and not SHOWN_WHEN_WIDE.search(classes)
