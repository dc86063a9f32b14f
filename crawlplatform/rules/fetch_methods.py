"""The ways to fetch a page, from the cheapest up, and what the cluster remembers of them."""

from dataclasses import dataclass

from pydantic import BaseModel

from crawlplatform.rules.proxy import Tier

HTTP, BROWSER, AUTO = "http", "browser", "auto"
# A project's own engines take their places among these.
COSTS: dict[str, float] = {HTTP: 0, BROWSER: 100, Tier.RESIDENTIAL.value: 200}


@dataclass(frozen=True)
class FetchMethod:
    engine: str = HTTP
    tier: Tier | None = None
    """None for the job's own."""

    def __str__(self) -> str:
        return f"{self.engine}, through a {self.tier} proxy" if self.tier else self.engine


class LearnedMethod(BaseModel):
    """The way that a domain has turned out to need."""

    engine: str
    tier: Tier | None
    reason: str


def learned_method_key(domain: str) -> str:
    return f"lesson:{domain}"


@dataclass(frozen=True)
class EscalationPath:
    """The rungs that one request may use, each an engine or the higher tier, with their costs."""

    lowest: FetchMethod
    rungs: dict[str, float]
    for_blocks: frozenset[str]
    """A page that needs JavaScript may go to the browser even where a block may not."""

    def above_block(self, way: FetchMethod) -> FetchMethod | None:
        reached = max(self.rungs.get(way.engine, 0), self.rungs.get(way.tier or "", 0))
        higher = [name for name in self.for_blocks if self.rungs[name] > reached]
        if not higher:
            return None
        name = min(higher, key=lambda name: (self.rungs[name], name))
        return (
            FetchMethod(way.engine, Tier(name))
            if name in list(Tier)
            else FetchMethod(name, way.tier)
        )

    def above_shell(self, way: FetchMethod) -> FetchMethod | None:
        if self.rungs.get(way.engine, 0) < self.rungs.get(BROWSER, 0):
            return FetchMethod(BROWSER, way.tier)
        return None

    def nearest_to(self, lesson: LearnedMethod) -> FetchMethod:
        engine = lesson.engine if lesson.engine in self.rungs else self.lowest.engine
        return FetchMethod(engine, lesson.tier if lesson.tier in self.for_blocks else None)
