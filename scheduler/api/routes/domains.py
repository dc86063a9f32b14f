"""/api/domains"""

from fastapi import APIRouter

from scheduler.api.dependencies import ADMIN, READ, Db, Limit, OptionalBackend
from scheduler.policy.spec_types import DomainName
from scheduler.policy.specs import DomainSpec
from scheduler.services import domains
from scheduler.services.domains import DomainView
from scheduler.services.views import Page

router = APIRouter(prefix="/api/domains", tags=["domains"], dependencies=[READ])


@router.get("")
def list_domains(
    db: Db, backend: OptionalBackend, limit: Limit = 100, cursor: str = "", search: str = ""
) -> Page[DomainView]:
    """List, by name, the domains that have a rule or were crawled in the past week.

    `search` matches any part of the name.
    """
    return domains.list_by_name(db, backend, limit, cursor, search)


@router.get("/{name}")
def get_domain(name: DomainName, db: Db, backend: OptionalBackend) -> DomainView:
    """For a host that has no rule of its own, this returns the domain that it is counted under."""
    return domains.get(db, backend, name)


@router.put("/{name}", dependencies=[ADMIN])
def put_domain(name: DomainName, rule: DomainSpec, db: Db, backend: OptionalBackend) -> DomainView:
    """Set a domain's rule. Running jobs follow it within 2 s. The name `*` is the default rule."""
    domains.save_rule(db, name, rule)
    return domains.get(db, backend, name)


@router.delete("/{name}", status_code=204, dependencies=[ADMIN])
def delete_domain(name: DomainName, db: Db) -> None:
    domains.remove_rule(db, name)


@router.post("/{name}/pause", dependencies=[ADMIN])
def pause_domain(name: DomainName, db: Db, backend: OptionalBackend) -> DomainView:
    """Make the domain's requests wait. Pausing `*` pauses every domain."""
    domains.set_paused(db, name, paused=True)
    return domains.get(db, backend, name)


@router.post("/{name}/resume", dependencies=[ADMIN])
def resume_domain(name: DomainName, db: Db, backend: OptionalBackend) -> DomainView:
    domains.set_paused(db, name, paused=False)
    return domains.get(db, backend, name)
