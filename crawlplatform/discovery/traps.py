"""Recognises a site that makes up new URLs without end.

Equal content alone proves little: /v1/ and /v2/ may have the same index and different pages below
it. So each rule also looks at the links, or at the pages that led to this one.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.links import SeenLinks
from crawlplatform.meta import Cut

MAX_URL_LENGTH = 8192
MAX_SEGMENT_REPEATS = 3
MAX_NESTED_FOLDERS = 2  # that each have the relative links of the folder above
MAX_SAME_CONTENT = 5
MAX_REPEATS_IN_A_ROW = 3
MAX_REMEMBERED_PAGES = 20_000
# A cut of one of these kinds may hide real pages, so the job is not complete, and names the limit.
LIMITS = {
    Cut.REPEATING_PATHS: f"repeats in a path = {MAX_SEGMENT_REPEATS}",
    Cut.REPEATING_CONTENT: f"URLs with the same content = {MAX_SAME_CONTENT}",
    Cut.LONG_URLS: f"characters in a URL = {MAX_URL_LENGTH}",
}
FOLDER_LINK = re.compile(r"\s*+[^/\\?#:]+/[^?#:]*+(?!:)").match  # a relative link through a folder
SEGMENT = re.compile(r"[^/?&;]+")
WORD = re.compile(r"(?<==)[\w.%+-]{8,}|[A-Za-z0-9]{16,}")
RANDOM = re.compile(r"\d{10}|(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{8}", re.IGNORECASE).search


class Trail(NamedTuple):
    """What a request carries about the pages that led to it, since any worker may fetch it."""

    folder_links: int = 0
    """A digest of the linking page's relative links through folders."""
    nested_folders: int = 0
    """How often in a row those same links have led into a deeper folder."""
    repeats: int = 0
    """How many pages in a row had content that was already known."""


NO_TRAIL = Trail()
TRAIL = "trail"  # a meta key


@dataclass
class Inspection:
    follow: dict[str, Trail] = field(default_factory=dict)
    cut: dict[str, Cut] = field(default_factory=dict)
    is_copy: bool = False
    """The page and its links repeat another page, so it gives no item."""


@dataclass
class Original:
    address: str
    folder_links: int
    count: int = 0


class TrapDetector:
    """It has the pages of one process, so each worker may take one copy for an original."""

    def __init__(self) -> None:
        self._originals: dict[int, Original] = {}
        self._masked_links = SeenLinks()

    def inspect(self, page: FetchedPage, links: list[str], trail: Trail) -> Inspection:
        """``links`` are the page's links to URLs of the site that are not yet known."""
        if not links and _masked(page.address) == page.address:
            return Inspection()
        hrefs = sorted(set(filter(FOLDER_LINK, page.navigation.links)))
        digest = crc32("\n".join(hrefs).encode(errors="replace"))
        deeper = _deeper_links(page, hrefs, links)
        nested = trail.nested_folders if hrefs and digest == trail.folder_links else 0
        original = self._original_of(page, digest)
        repeats = trail.repeats + 1 if original else 0
        are_tokens = self._differ_only_by_tokens(links)
        if original and (
            (are_tokens and _without_tokens(original.address) == _without_tokens(page.address))
            or (deeper and original.folder_links == digest and _nests(page, original, nested))
        ):
            return Inspection(is_copy=True)
        if original and original.count >= MAX_SAME_CONTENT and repeats >= MAX_REPEATS_IN_A_ROW:
            return Inspection(cut=dict.fromkeys(links, Cut.REPEATING_CONTENT))
        found, repeated = Inspection(), _most_repeats(page.address)
        for url in links:
            is_growing = repeated >= MAX_SEGMENT_REPEATS and _most_repeats(url) > repeated
            if len(url) > MAX_URL_LENGTH:
                found.cut[url] = Cut.LONG_URLS
            elif is_growing or (url in deeper and nested >= MAX_NESTED_FOLDERS):
                found.cut[url] = Cut.REPEATING_PATHS
            else:
                levels = nested + (url in deeper)
                found.follow[url] = Trail(digest if levels else 0, levels, repeats)
        return found

    def _original_of(self, page: FetchedPage, folder_links: int) -> Original | None:
        """Return the first page that had this content, unless it is this one."""
        if len(self._originals) >= MAX_REMEMBERED_PAGES:
            self._originals.clear()
        first = self._originals.setdefault(
            page.content_digest, Original(page.address, folder_links)
        )
        first.count += 1
        return None if first.address == page.address else first

    def _differ_only_by_tokens(self, links: list[str]) -> bool:
        """Whether each link has a random-looking part, and is known apart from that part."""
        masked = [_masked(url) for url in links]
        tokens = [each for each, url in zip(masked, links, strict=True) if each != url]
        are_new = [self._masked_links.is_new(each) for each in dict.fromkeys(tokens)]
        return len(tokens) == len(links) and not any(are_new)


def _deeper_links(page: FetchedPage, hrefs: list[str], links: list[str]) -> set[str]:
    """Return the links that are relative and lead into a deeper folder than the page's."""
    depth = _folder(page.response.url).count("/")
    deeper = {url for url in links if _folder(url).count("/") > depth}
    return deeper and deeper.intersection(map(page.resolve, hrefs))


def _nests(page: FetchedPage, original: Original, nested: int) -> bool:
    """Whether the page seems to be in its folder only because the site answers every path."""
    is_below = page.address.startswith(_folder(original.address))
    return bool(nested) or (is_below and _most_repeats(page.address) > 1)


def _most_repeats(url: str) -> int:
    """Count the most frequent part of the path and query. Numbers repeat in /1/1/1 too."""
    segments = SEGMENT.findall(url.split("/", 3)[-1])
    return max(Counter(each for each in segments if not each.isdigit()).values(), default=0)


def _folder(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[0] + "/"


def _masked(url: str) -> str:
    return WORD.sub(lambda word: "*" if RANDOM(word[0]) else word[0], url)


def _without_tokens(url: str) -> list[str]:
    return [each for each in SEGMENT.findall(_masked(url)) if not each.endswith("=*")]
