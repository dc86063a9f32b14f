"""Learns which random-looking parts of a site's URLs are session ids of an unknown name.

A parcel's number looks just as random. So a token counts as noise only on evidence: the same pages
have come back under other values of it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from crawlplatform.discovery.pages import CLOCK, FetchedPage
from crawlplatform.links import SeenLinks

MIN_REPEATED_PAGES = 2
MAX_REMEMBERED_PAGES = 20_000
MAX_NOISY_BYTES = 4 * 2**20  # the markup after this much must be exactly the same
SEGMENT = re.compile(r"[^/?&;]+")
CANDIDATE = re.compile(r"(?<==)[\w.%+-]{8,}|[A-Za-z0-9]{16,}")
RANDOM_PART = r"\b(?:\d{10}|(?=[a-z]*+\d)(?=\d*+[a-z])[a-z\d]{8})[a-z\d]*+"
IS_RANDOM = re.compile(RANDOM_PART, re.IGNORECASE).search
NOISE_IN_MARKUP = re.compile(
    rf"{RANDOM_PART}(?:-[\da-f]{{4,12}})*+|{CLOCK}".encode(), re.IGNORECASE
)


class UrlShape(NamedTuple):
    page: str
    """The URL without its tokens."""
    tokens: str
    """Where it has them, such as ``visit=*``. Empty if it has none."""

    @classmethod
    def of(cls, url: str) -> "UrlShape":
        masked = CANDIDATE.sub(lambda found: "\0" if IS_RANDOM(found[0]) else found[0], url)
        segments = SEGMENT.findall(masked)
        kept = (each for each in segments if not each.endswith("=\0"))
        return cls("/".join(kept), " ".join(each for each in segments if "\0" in each))


class TokenLearner:
    def __init__(self) -> None:
        self._first_visits: dict[str, tuple[str, int]] = {}
        self._repeated_pages: dict[str, set[str]] = defaultdict(set)
        self._content_ids: set[str] = set()
        self._linked = SeenLinks()

    def doubtful(self, links: Iterable[str]) -> dict[str, UrlShape]:
        """Return the links whose tokens may be noise. Several values for one path are real ids."""
        shapes = {url: shape for url in links if (shape := UrlShape.of(url)).tokens}
        counts = Counter(shapes.values())
        return {url: shape for url, shape in shapes.items() if counts[shape] == 1}

    def is_repeat(self, page: FetchedPage) -> bool:
        """Whether an earlier page differed from this one only in tokens, in its URL and markup."""
        if len(self._first_visits) >= MAX_REMEMBERED_PAGES:
            self._first_visits.clear()
        shape = UrlShape.of(page.address)
        start, rest = page.html[:MAX_NOISY_BYTES], page.html[MAX_NOISY_BYTES:]
        digest = hash((page.timeless_digest, NOISE_IN_MARKUP.sub(b"", start), rest))
        address, first_digest = self._first_visits.setdefault(shape.page, (page.address, digest))
        if address == page.address:
            return False
        if digest == first_digest:
            self._repeated_pages[shape.tokens].add(shape.page)
        else:
            self._content_ids.add(shape.tokens)
        return digest == first_digest

    def is_needless(self, link: UrlShape, source: FetchedPage, *, is_repeat: bool) -> bool:
        """Whether a link leads to a known page under yet another token."""
        is_new = self._linked.is_new(link.page)
        if is_new or link.tokens in self._content_ids:
            return False
        is_to_itself = is_repeat and link.page == UrlShape.of(source.address).page
        return is_to_itself or len(self._repeated_pages.get(link.tokens, ())) >= MIN_REPEATED_PAGES
