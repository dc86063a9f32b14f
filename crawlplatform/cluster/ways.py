"""The ways to fetch a page, from the cheapest up, and what the cluster remembers of them."""

from dataclasses import dataclass

from pydantic import BaseModel

from crawlplatform.cluster.proxies import Tier

HTTP, BROWSER, AUTO = "http", "browser", "auto"
# A project's own engines take their places among these.
COSTS: dict[str, float] = {HTTP: 0, BROWSER: 100, Tier.RESIDENTIAL.value: 200}


@dataclass(frozen=True)
class Way:
    engine: str = HTTP
    tier: Tier | None = None
    """None for the job's own."""

    def __str__(self) -> str:
        return f"{self.engine}, through a {self.tier} proxy" if self.tier else self.engine


class Lesson(BaseModel):
    """The way that a domain has turned out to need."""

    engine: str
    tier: Tier | None
    reason: str


def lesson_note(domain: str) -> str:
    return f"lesson:{domain}"


@dataclass(frozen=True)
class Ladder:
    """The rungs that one request may use, each an engine or the higher tier, with their costs."""

    lowest: Way
    rungs: dict[str, float]
    for_blocks: frozenset[str]
    """A page that needs JavaScript may go to the browser even where a block may not."""

    def above_block(self, way: Way) -> Way | None:
        reached = max(self.rungs.get(way.engine, 0), self.rungs.get(way.tier or "", 0))
        higher = [name for name in self.for_blocks if self.rungs[name] > reached]
        if not higher:
            return None
        name = min(higher, key=lambda name: (self.rungs[name], name))
        return Way(way.engine, Tier(name)) if name in list(Tier) else Way(name, way.tier)

    def above_shell(self, way: Way) -> Way | None:
        if self.rungs.get(way.engine, 0) < self.rungs.get(BROWSER, 0):
            return Way(BROWSER, way.tier)
        return None

    def nearest_to(self, lesson: Lesson) -> Way:
        engine = lesson.engine if lesson.engine in self.rungs else self.lowest.engine
        return Way(engine, lesson.tier if lesson.tier in self.for_blocks else None)
