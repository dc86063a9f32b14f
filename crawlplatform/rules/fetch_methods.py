"""The methods of fetching a page (an engine and a proxy tier), and their order by cost."""

from dataclasses import dataclass

from pydantic import BaseModel

from crawlplatform.rules.proxy_tier import Tier

HTTP, BROWSER, AUTO = "http", "browser", "auto"
# A project's custom engines are ordered among these by their own costs.
COSTS: dict[str, float] = {HTTP: 0, BROWSER: 100, Tier.RESIDENTIAL.value: 200}


@dataclass(frozen=True)
class FetchMethod:
    engine: str = HTTP
    tier: Tier | None = None
    """None means the job's own tier."""

    def __str__(self) -> str:
        return f"{self.engine}, through a {self.tier} proxy" if self.tier else self.engine


class LearnedMethod(BaseModel):
    """The engine and proxy tier that a domain was found to need."""

    engine: str
    tier: Tier | None
    reason: str


def learned_method_key(domain: str) -> str:
    return f"lesson:{domain}"


@dataclass(frozen=True)
class EscalationPath:
    """The steps that one request may take. Each step is an engine or the residential tier."""

    cheapest: FetchMethod
    costs: dict[str, float]
    allowed_after_block: frozenset[str]
    """The domain rule's ``ladder``. A page that needs JavaScript may use the browser regardless."""

    def after_block(self, method: FetchMethod) -> FetchMethod | None:
        reached = max(self.costs.get(method.engine, 0), self.costs.get(method.tier or "", 0))
        higher = [name for name in self.allowed_after_block if self.costs[name] > reached]
        if not higher:
            return None
        step = min(higher, key=lambda name: (self.costs[name], name))
        if step in list(Tier):
            return FetchMethod(method.engine, Tier(step))
        return FetchMethod(step, method.tier)

    def with_javascript(self, method: FetchMethod) -> FetchMethod | None:
        if self.costs.get(method.engine, 0) < self.costs.get(BROWSER, 0):
            return FetchMethod(BROWSER, method.tier)
        return None

    def nearest_to(self, learned: LearnedMethod) -> FetchMethod:
        engine = learned.engine if learned.engine in self.costs else self.cheapest.engine
        tier = learned.tier if learned.tier in self.allowed_after_block else None
        return FetchMethod(engine, tier)
