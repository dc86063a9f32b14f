"""The cluster's pool of proxies. No view holds a proxy's password or its whole user name."""

from collections import Counter
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.health import HealthScore
from crawlplatform.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from crawlplatform.proxies.lists import parse_proxies
from crawlplatform.rules.proxy import Proxy
from crawlplatform.rules.proxy_tier import Tier
from crawlplatform.rules.rates import Rate
from scheduler.config import Config
from scheduler.policy.proxy_pool import ProxyHealth, login_hints
from scheduler.policy.spec_types import StrictModel
from scheduler.services.views import Page, split_page
from scheduler.store.cluster import proxies, proxy_use
from scheduler.store.cluster.proxy_use import JobTraffic, TierTraffic
from scheduler.store.database import Database


class ProxyList(StrictModel):
    """A proxy that is already in the pool keeps its tier and rate, unless they are given."""

    text: str = Field(description="One proxy on each line, as providers list them.")
    tier: Tier = Field(default=Tier.DATACENTER, description="For lines that name no tier.")
    rate: Literal["none"] | Rate | None = Field(
        default=None, description='For lines that name no rate limit. "none" removes the limit.'
    )
    replace: bool = Field(default=False, description="Remove all other proxies of the same tiers.")


class ProxyCounts(BaseModel):
    read: int
    added: int
    changed: int
    unchanged: int
    removed: int


class RemovedProxies(BaseModel):
    removed: int


class ProxyView(BaseModel):
    id: str
    address: str
    label: str
    """The label from the list or else, after "…", a part of the user name that tells it apart."""
    tier: Tier
    rate: str | None
    health: ProxyHealth | None
    """This and ``standing`` are None while Redis is missing or down."""
    standing: HealthScore | None

    def matches(self, search: str, health: ProxyHealth | None) -> bool:
        is_found = search in self.address or search in self.label or self.id.startswith(search)
        return is_found and health in (None, self.health)


class ProxySummary(BaseModel):
    proxies: int
    health: dict[ProxyHealth, int] | None
    """The number of proxies in each state. None while Redis is missing or down."""
    tiers: list[TierTraffic]
    jobs: list[JobTraffic]
    """The ten that have moved the most bytes, among the running jobs and the last 1,000."""


def pool(db: Database, config: Config) -> list[Proxy]:
    with db.read() as tx:
        return proxies.pool(tx, config.proxies)


def view_all(db: Database, config: Config, backend: RedisBackend | None) -> list[ProxyView]:
    found = pool(db, config)
    scores: list[HealthScore | None] = [None] * len(found)
    if backend:
        with suppress(UnavailableError):
            scores = [*backend.health.of_proxies([proxy.id for proxy in found])]
    hints = login_hints(found)
    return [
        ProxyView(
            id=each.id,
            address=str(each),
            label=each.label or (f"…{hints[each.id]}" if each.id in hints else ""),
            tier=each.tier,
            rate=each.rate,
            health=ProxyHealth.of(score.fault, has_answered=score.has_answered) if score else None,
            standing=score,
        )
        for each, score in zip(found, scores, strict=True)
    ]


def page_of(
    views: list[ProxyView], limit: int, cursor: str, search: str, health: ProxyHealth | None
) -> Page[ProxyView]:
    found = [each for each in views if each.id > cursor and each.matches(search, health)]
    page, next_cursor = split_page(found, limit, lambda proxy: proxy.id)
    return Page(results=page, next=next_cursor)


def summarize(db: Database, views: list[ProxyView]) -> ProxySummary:
    counts = Counter(each.health for each in views)
    with db.read() as tx:
        tiers, jobs = proxy_use.by_tier(tx), proxy_use.top_jobs(tx)
    health = None if None in counts else {each: counts[each] for each in ProxyHealth}
    return ProxySummary(proxies=len(views), health=health, tiers=tiers, jobs=jobs)


def add(db: Database, given: ProxyList) -> ProxyCounts:
    defaults = given.model_dump(include={"tier", "rate"}, exclude_unset=True, exclude_none=True)
    if given.rate == "none":
        defaults["rate"] = None
    if not (found := parse_proxies(given.text, **defaults)):
        raise InvalidError("text: it has no proxy; give one on each line")
    added, changed, removed = proxies.add(db, found, replace=given.replace)
    unchanged = len(found) - added - changed
    return ProxyCounts(
        read=len(found), added=added, changed=changed, unchanged=unchanged, removed=removed
    )


def remove(db: Database, config: Config, proxy_id: str) -> None:
    if any(proxy.id == proxy_id for proxy in config.proxies):
        raise ConflictError("it comes from CRAWL_PROXIES; remove it there, and restart")
    with db.write() as tx:
        if not proxies.remove(tx, proxy_id):
            raise NotFoundError("there is no proxy with that id; `crawlctl proxies` lists them")


def removable_down(views: list[ProxyView], config: Config) -> set[str]:
    """Return the ids of the proxies that are down, except those of CRAWL_PROXIES."""
    down = {each.id for each in views if each.health == ProxyHealth.DOWN}
    return down - {proxy.id for proxy in config.proxies}


def remove_down(db: Database, config: Config, backend: RedisBackend | None) -> RemovedProxies:
    views = view_all(db, config, backend)
    if any(each.health is None for each in views):
        raise ConflictError("Redis is missing or down, so it is not known which proxies are down")
    with db.write() as tx:
        return RemovedProxies(removed=proxies.remove(tx, *removable_down(views, config)))
