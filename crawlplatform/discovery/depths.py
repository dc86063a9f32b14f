"""Notices when a shorter way to a known page turns up.

Requests overlap, so a longer way may be found first. With a depth that the user gave, the links
below that page would then be cut although they are within the scope.
"""

from collections import defaultdict

from crawlplatform.discovery.parameters import page_address
from crawlplatform.links import SeenLinks

MIN_AFFECTED_DEPTH = 3  # with less, only the start page's links are followed further


class KnownDepths:
    def __init__(self) -> None:
        self.links_at: dict[int, SeenLinks] = defaultdict(SeenLinks)
        self._depths: dict[int, int] = {}

    def record(self, url: str, depth: int) -> int | None:
        """Return the depth at which the URL was known before."""
        known = self._depths.get(key := _key(url))
        self._depths[key] = depth if known is None else min(known, depth)
        return known

    def __contains__(self, url: str) -> bool:
        return _key(url) in self._depths


def _key(url: str) -> int:
    return hash(page_address(url, has_real_id=True))
