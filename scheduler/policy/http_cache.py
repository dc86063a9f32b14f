"""Says how much of a job's data came from the project's HTTP cache, and not from the site."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from crawlplatform.meta import CACHED_PAGES_STAT, LIVE_PAGES_STAT
from crawlplatform.protocol import Stats
from scheduler.policy.units import show_count


@dataclass(frozen=True)
class PageSources:
    cached: int = 0
    live: int = 0
    reached_site: bool = False

    @classmethod
    def of(cls, current: Iterable[Stats], replaced: Iterable[Stats]) -> Self:
        """Count the cached and live pages of the ``current`` attempts.

        ``replaced`` has the stats of attempts whose items the job no longer has. They affect only
        ``reached_site``: what they fetched is still fresh when a retry finds it cached.
        """
        current = list(current)
        live = _total(current, LIVE_PAGES_STAT)
        reached_site = bool(live or _total(replaced, LIVE_PAGES_STAT))
        return cls(_total(current, CACHED_PAGES_STAT), live, reached_site)

    @property
    def is_wholly_cached(self) -> bool:
        return bool(self.cached) and not self.reached_site

    def describe(self) -> str:
        pages = show_count(self.cached + self.live, "page")
        counts = f"{self.cached:,} of {pages} came from the project's HTTP cache"
        if self.is_wholly_cached:
            return (
                f"{counts} and none from the site, so the data may be old. "
                "Turn off HTTPCACHE_ENABLED, or set a short HTTPCACHE_EXPIRATION_SECS."
            )
        return f"{counts}." if self.cached else ""


def _total(attempts: Iterable[Stats], name: str) -> int:
    return sum(value for stats in attempts if isinstance(value := stats.get(name), int))
