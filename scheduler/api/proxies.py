"""/api/proxies: the cluster's pool. No reply has a proxy's user name or password."""

from contextlib import suppress

from fastapi import APIRouter
from pydantic import BaseModel, Field

from crawlplatform.cluster.health import HealthScore
from crawlplatform.errors import ConflictError, InvalidError, UnavailableError
from crawlplatform.proxies.lists import parse_proxies
from crawlplatform.rules.proxy import Tier
from crawlplatform.rules.rates import Rate
from scheduler.api.dependencies import ADMIN, READ, Db, Ledger, Settings
from scheduler.api.paging import Limit, Page, split
from scheduler.policy.specs import StrictModel
from scheduler.store.cluster import proxies

router = APIRouter(prefix="/api/proxies", tags=["proxies"], dependencies=[READ])


class ProxyList(StrictModel):
    text: str = Field(description="A proxy on each line, as a provider hands them out.")
    tier: Tier = Field(default=Tier.DATACENTER, description="For lines without their own.")
    rate: Rate | None = Field(default=None, description="The cap of each; likewise.")
    replace: bool = Field(default=False, description="Remove the others of the same tiers.")


class Tally(BaseModel):
    read: int
    added: int
    removed: int


class ProxyView(BaseModel):
    id: str
    address: str
    tier: Tier
    rate: str | None
    standing: HealthScore | None
    """None while there is no Redis to keep score in."""


@router.get("")
def list_proxies(
    db: Db, config: Settings, ledger: Ledger, limit: Limit = 100, cursor: str = "", search: str = ""
) -> Page[ProxyView]:
    """`search` is a part of the address."""
    with db.read() as tx:
        pool = proxies.pool(tx, config.proxies)
    found = [each for each in pool if each.id > cursor and search in each.address]
    page, following = split(found, limit, lambda proxy: proxy.id)
    standings: list[HealthScore | None] = [None] * len(page)
    if ledger:
        with suppress(UnavailableError):
            standings = [*ledger.health.of_proxies([proxy.id for proxy in page])]
    views = [
        ProxyView(id=each.id, address=str(each), tier=each.tier, rate=each.rate, standing=standing)
        for each, standing in zip(page, standings, strict=True)
    ]
    return Page(results=views, next=following)


@router.post("", dependencies=[ADMIN])
def add_proxies(given: ProxyList, db: Db) -> Tally:
    """All of them, or none if a line is bad. Running jobs follow within 2 s."""
    if not (found := parse_proxies(given.text, tier=given.tier, rate=given.rate)):
        raise InvalidError("text: it has no proxy; give one on each line")
    with db.write() as tx:
        added, removed = proxies.add(tx, found, replace=given.replace)
    return Tally(read=len(found), added=added, removed=removed)


@router.delete("/{proxy_id}", status_code=204, dependencies=[ADMIN])
def remove_proxy(proxy_id: str, db: Db, config: Settings) -> None:
    if any(proxy.id == proxy_id for proxy in config.proxies):
        raise ConflictError("it comes from CRAWL_PROXIES; remove it there, and restart")
    with db.write() as tx:
        proxies.remove(tx, proxy_id)
