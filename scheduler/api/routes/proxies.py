"""/api/proxies"""

from fastapi import APIRouter

from scheduler.api.dependencies import ADMIN, READ, Db, Limit, OptionalBackend, Settings
from scheduler.services import proxies
from scheduler.services.proxies import ProxyCounts, ProxyList, ProxyView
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
) -> Page[ProxyView]:
    """List the proxies, without their logins. `search` matches any part of the address."""
    return proxies.list_by_id(db, config, backend, limit, cursor, search)


@router.post("", dependencies=[ADMIN])
def add_proxies(given: ProxyList, db: Db) -> ProxyCounts:
    """Add all of the proxies, or none if a line is invalid. Running jobs get them within 2 s."""
    return proxies.add(db, given)


@router.delete("/{proxy_id}", status_code=204, dependencies=[ADMIN])
def remove_proxy(proxy_id: str, db: Db, config: Settings) -> None:
    proxies.remove(db, config, proxy_id)
