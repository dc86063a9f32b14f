"""/api/proxies"""

from typing import Literal

from fastapi import APIRouter

from scheduler.api.dependencies import ADMIN, READ, Db, Limit, OptionalBackend, Settings
from scheduler.policy.proxy_pool import ProxyHealth
from scheduler.services import proxies
from scheduler.services.proxies import (
    ProxyCounts,
    ProxyList,
    ProxySummary,
    ProxyView,
    RemovedProxies,
)
from scheduler.services.views import Page

router = APIRouter(prefix="/api/proxies", tags=["proxies"], dependencies=[READ])


@router.get("")
def list_proxies(
    db: Db,
    config: Settings,
    backend: OptionalBackend,
    limit: Limit = 100,
    cursor: str = "",
    search: str = "",
    health: ProxyHealth | None = None,
) -> Page[ProxyView]:
    """List the proxies, without their logins. `search` matches an address, a label or an id."""
    return proxies.page_of(proxies.view_all(db, config, backend), limit, cursor, search, health)


@router.get("/summary")
def summarize_proxies(db: Db, config: Settings, backend: OptionalBackend) -> ProxySummary:
    """Count the proxies by health, and their bytes by tier and by job."""
    return proxies.summarize(db, proxies.view_all(db, config, backend))


@router.post("", dependencies=[ADMIN])
def add_proxies(given: ProxyList, db: Db) -> ProxyCounts:
    """Add all of the proxies, or none if a line is invalid. Running jobs get them within 2 s."""
    return proxies.add(db, given)


@router.delete("", dependencies=[ADMIN])
def remove_proxies(
    health: Literal["down"], db: Db, config: Settings, backend: OptionalBackend
) -> RemovedProxies:
    """Remove all proxies that are down, except those of CRAWL_PROXIES."""
    return proxies.remove_down(db, config, backend)


@router.delete("/{proxy_id}", status_code=204, dependencies=[ADMIN])
def remove_proxy(proxy_id: str, db: Db, config: Settings) -> None:
    proxies.remove(db, config, proxy_id)
