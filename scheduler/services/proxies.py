"""The cluster's pool of proxies. No view holds a proxy's user name or password."""

from contextlib import suppress

from pydantic import BaseModel, Field

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.health import HealthScore
from crawlplatform.errors import ConflictError, InvalidError, UnavailableError
from crawlplatform.proxies.lists import parse_proxies
from crawlplatform.rules.proxy import Proxy, Tier
from crawlplatform.rules.rates import Rate
from scheduler.config import Config
from scheduler.policy.specs import StrictModel
from scheduler.services.views import Page, split_page
from scheduler.store.cluster import proxies
from scheduler.store.database import Database


class ProxyList(StrictModel):
    text: str = Field(description="One proxy on each line, as providers list them.")
    tier: Tier = Field(default=Tier.DATACENTER, description="For lines that name no tier.")
    rate: Rate | None = Field(
        default=None, description="Each proxy's limit, for lines that name none."
    )
    replace: bool = Field(default=False, description="Remove all other proxies of the same tiers.")


class ProxyCounts(BaseModel):
    read: int
    added: int
    removed: int


class ProxyView(BaseModel):
    id: str
    address: str
    tier: Tier
    rate: str | None
    standing: HealthScore | None
    """The proxy's health. None while Redis is missing or down."""


def pool(db: Database, config: Config) -> list[Proxy]:
    with db.read() as tx:
        return proxies.pool(tx, config.proxies)


def list_by_id(
    db: Database, config: Config, backend: RedisBackend | None, limit: int, cursor: str, search: str
) -> Page[ProxyView]:
    found = [each for each in pool(db, config) if each.id > cursor and search in each.address]
    page, next_cursor = split_page(found, limit, lambda proxy: proxy.id)
    scores: list[HealthScore | None] = [None] * len(page)
    if backend:
        with suppress(UnavailableError):
            scores = [*backend.health.of_proxies([proxy.id for proxy in page])]
    views = [
        ProxyView(id=each.id, address=str(each), tier=each.tier, rate=each.rate, standing=score)
        for each, score in zip(page, scores, strict=True)
    ]
    return Page(results=views, next=next_cursor)


def add(db: Database, given: ProxyList) -> ProxyCounts:
    if not (found := parse_proxies(given.text, tier=given.tier, rate=given.rate)):
        raise InvalidError("text: it has no proxy; give one on each line")
    added, removed = proxies.add(db, found, replace=given.replace)
    return ProxyCounts(read=len(found), added=added, removed=removed)


def remove(db: Database, config: Config, proxy_id: str) -> None:
    if any(proxy.id == proxy_id for proxy in config.proxies):
        raise ConflictError("it comes from CRAWL_PROXIES; remove it there, and restart")
    with db.write() as tx:
        proxies.remove(tx, proxy_id)
