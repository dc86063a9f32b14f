"""Recognises a site that makes up new URLs without end.

Equal content proves little: /v1/ and /v2/ may have the same index and different pages below it. So
a link is cut only once following links like it has led to nothing new.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.tokens import MAX_REMEMBERED_PAGES, SEGMENT, TokenLearner
from crawlplatform.meta import Cut

MAX_URL_LENGTH = 8192
MAX_SEGMENT_REPEATS = 3
MAX_NESTED_FOLDERS = 2  # that each have the relative links of the folder above
MAX_NESTED_COPIES = 5
MAX_SAME_CONTENT = 5
MAX_REPEATS_IN_A_ROW = 3
# A cut of one of these kinds may hide real pages, so the job is not complete, and names the limit.
LIMITS = {
    Cut.REPEATING_PATHS: f"repeats in a path = {MAX_SEGMENT_REPEATS}",
    Cut.REPEATING_CONTENT: f"URLs with the same content = {MAX_SAME_CONTENT}",
    Cut.LONG_URLS: f"characters in a URL = {MAX_URL_LENGTH}",
}
FOLDER_LINK = re.compile(r"\s*+[^/\\?#:]+/[^?#:]*+(?!:)").match  # a relative link through a folder
TRAIL = "trail"  # a meta key


class Trail(NamedTuple):
    """What a request carries about the pages that led to it, since any worker may fetch it."""

    links_digest: int = 0
    """Of the linking page's relative links through folders."""
    nested_folders: int = 0
    """How often in a row those same links have led into a deeper folder."""
    nested_copies: int = 0
    """How many pages in a row were copies of a page in a higher folder."""
    repeats: int = 0
    """How many pages in a row had content that was already known."""
    may_have_session_id: bool = False


NO_TRAIL = Trail()


@dataclass
class Inspection:
    follow: dict[str, Trail] = field(default_factory=dict)
    cut: dict[str, Cut] = field(default_factory=dict)
    is_copy: bool = False
    """The page repeats another under a made-up URL, so it gives no item."""
    was_misjudged: bool = False
    """Links like the one to this page were cut as leading to copies, and this page is none."""


@dataclass
class Original:
    address: str
    links_digest: int
    count: int = 0
    is_being_tested: bool = False


class TrapDetector:
    """It has the pages of one process, so each worker may take one copy for an original."""

    def __init__(self) -> None:
        self._originals: dict[int, Original] = {}
        self._tokens = TokenLearner()

    def inspect(self, page: FetchedPage, links: list[str], trail: Trail) -> Inspection:
        """``links`` are the page's links to URLs of the site that are not yet known."""
        too_long = [url for url in links if len(url) > MAX_URL_LENGTH]
        found = Inspection(cut=dict.fromkeys(too_long, Cut.LONG_URLS))
        found.follow = {url: NO_TRAIL for url in links if url not in found.cut}
        if page.is_html and (found.follow or trail.nested_copies or trail.may_have_session_id):
            self._check_content_and_paths(page, trail, found)
            self._check_tokens(page, trail, found)
        found.was_misjudged = trail.nested_copies > 1 and not found.is_copy
        return found

    def _check_content_and_paths(self, page: FetchedPage, trail: Trail, found: Inspection) -> None:
        hrefs = sorted(set(filter(FOLDER_LINK, page.navigation.links)))
        digest = crc32("\n".join(hrefs).encode(errors="replace"))
        deeper = _deeper_links(page, hrefs, list(found.follow))
        nested = trail.nested_folders if hrefs and digest == trail.links_digest else 0
        original = self._original_of(page, digest)
        if original and original.links_digest == digest:
            is_nested = deeper and (nested or _repeats_a_folder_of(original, page))
            found.is_copy = bool(is_nested or trail.nested_copies)
        repeats = trail.repeats + 1 if original else 0
        copies = trail.nested_copies + 1 if found.is_copy else 0
        for url in found.follow:
            levels = nested + (url in deeper)
            found.follow[url] = Trail(digest if levels else 0, levels, copies, repeats)
        if original and found.is_copy:
            _keep_one_way_down(found, deeper, original, copies)
        elif original and original.count >= MAX_SAME_CONTENT and repeats >= MAX_REPEATS_IN_A_ROW:
            _cut(found, list(found.follow), Cut.REPEATING_CONTENT)
        else:
            _cut(found, deeper if nested >= MAX_NESTED_FOLDERS else [], Cut.REPEATING_PATHS)
            _cut(found, _growing_links(page, list(found.follow)), Cut.REPEATING_PATHS)

    def _check_tokens(self, page: FetchedPage, trail: Trail, found: Inspection) -> None:
        doubtful = self._tokens.doubtful(found.follow)
        if not (doubtful or trail.may_have_session_id):
            return
        # A page that may be left out as not canonical must not stand for the canonical one.
        is_repeat = not page.canonical_elsewhere and self._tokens.is_repeat(page)
        found.is_copy |= is_repeat and trail.may_have_session_id
        for url, shape in doubtful.items():
            if self._tokens.is_needless(shape, page, is_repeat=is_repeat):
                _cut(found, [url], Cut.PARAMETERS)
            else:
                found.follow[url] = found.follow[url]._replace(may_have_session_id=True)

    def _original_of(self, page: FetchedPage, links_digest: int) -> Original | None:
        """Return the first page that had this content, unless it is this one."""
        if len(self._originals) >= MAX_REMEMBERED_PAGES:
            self._originals.clear()
        first = self._originals.setdefault(page.digest, Original(page.address, links_digest))
        first.count += 1
        return None if first.address == page.address else first


def _cut(found: Inspection, urls: list[str], kind: Cut) -> None:
    for url in urls:
        del found.follow[url]
        found.cut[url] = kind


def _keep_one_way_down(
    found: Inspection, deeper: list[str], original: Original, copies: int
) -> None:
    """A real tree may have equal listings too. One path is followed down, to see if it ends."""
    if copies == 1:
        return
    goes_down = copies < MAX_NESTED_COPIES and (copies > 2 or not original.is_being_tested)
    original.is_being_tested |= bool(deeper)
    found.follow = {url: found.follow[url] for url in deeper[:1] if goes_down}


def _deeper_links(page: FetchedPage, hrefs: list[str], links: list[str]) -> list[str]:
    """Return the links that are relative and lead into a deeper folder than the page's."""
    depth = _folder(page.response.url).count("/")
    deeper = [url for url in links if _folder(url).count("/") > depth]
    relative = set(map(page.resolve, hrefs)) if deeper else ()
    return [url for url in deeper if url in relative]


def _growing_links(page: FetchedPage, links: list[str]) -> list[str]:
    """Return the links that repeat, once more, what the page's own URL already repeats."""
    if (repeats := _most_repeats(page.address)) < MAX_SEGMENT_REPEATS:
        return []
    return [url for url in links if _most_repeats(url) > repeats]


def _repeats_a_folder_of(original: Original, page: FetchedPage) -> bool:
    return page.address.startswith(_folder(original.address)) and _most_repeats(page.address) > 1


def _most_repeats(url: str) -> int:
    """Count the most frequent part of the path and query. Numbers repeat in /1/1/1 too."""
    segments = SEGMENT.findall(url.split("/", 3)[-1])
    return max(Counter(each for each in segments if not each.isdigit()).values(), default=0)


def _folder(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[0] + "/"
