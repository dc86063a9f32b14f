"""/api/domains: each domain's limit, and its traffic."""

from collections.abc import Sequence
from contextlib import suppress
from heapq import nsmallest

from fastapi import APIRouter
from pydantic import BaseModel

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.traffic import Traffic
from crawlplatform.errors import NotFoundError, UnavailableError
from crawlplatform.masking import mask_headers
from crawlplatform.rules.domain_rules import DEFAULT, Rule, Rules
from crawlplatform.rules.fetch_methods import LearnedMethod, learned_method_key
from scheduler.api.dependencies import ADMIN, READ, Db, Ledger
from scheduler.api.paging import Limit, Page, split
from scheduler.policy.specs import DomainName, DomainSpec
from scheduler.store.cluster import domains

router = APIRouter(prefix="/api/domains", tags=["domains"], dependencies=[READ])


class DomainView(BaseModel):
    name: str
    rate: str
    concurrency: int
    paused: bool
    rule: Rule | None
    """Its own. The three fields above are what it comes to, with those that it inherits."""
    shared: bool
    """False without Redis: each process then has the whole limit to itself."""
    traffic: Traffic | None
    """None for `*`, and while there is no Redis to count in."""
    needs: LearnedMethod | None
    """The way that jobs have found it to need, if plain HTTP was not enough."""


@router.get("")
def list_domains(
    db: Db, ledger: Ledger, limit: Limit = 100, cursor: str = "", search: str = ""
) -> Page[DomainView]:
    """By name: those with a rule, and those that were crawled in the past week.

    `search` is a part of the name.
    """
    with db.read() as tx:
        rules = domains.rules(tx)
    names = {DEFAULT, *rules.domains}
    with suppress(UnavailableError):
        names.update(ledger.traffic.all_domains() if ledger else ())
    found = nsmallest(limit + 1, (name for name in names if name > cursor and search in name))
    page, following = split(found, limit, str)
    return Page(results=view_domains(page, rules, ledger), next=following)


@router.get("/{name}")
def get_domain(name: DomainName, db: Db, ledger: Ledger) -> DomainView:
    """For a host without a rule of its own, the domain that it counts under."""
    with db.read() as tx:
        rules = domains.rules(tx)
    url = f"http://[{name}]" if ":" in name else f"http://{name}"
    return view_domains([name if name == DEFAULT else rules.domain_for(url)], rules, ledger)[0]


@router.put("/{name}", dependencies=[ADMIN])
def put_domain(name: DomainName, rule: DomainSpec, db: Db, ledger: Ledger) -> DomainView:
    """Running jobs follow it within 2 s. The name `*` is the default."""
    with db.write() as tx:
        domains.save(tx, name, domains.resolve(tx, name, rule))
    return get_domain(name, db, ledger)


@router.delete("/{name}", status_code=204, dependencies=[ADMIN])
def delete_domain(name: DomainName, db: Db) -> None:
    with db.write() as tx:
        if name not in domains.rules(tx).domains:
            raise NotFoundError(f"{name} has no rule; `crawlctl domains` lists them")
        domains.save(tx, name, None)


@router.post("/{name}/pause", dependencies=[ADMIN])
def pause_domain(name: DomainName, db: Db, ledger: Ledger) -> DomainView:
    """Its requests wait. Pausing `*` pauses every domain."""
    with db.write() as tx:
        domains.set_paused(tx, name, paused=True)
    return get_domain(name, db, ledger)


@router.post("/{name}/resume", dependencies=[ADMIN])
def resume_domain(name: DomainName, db: Db, ledger: Ledger) -> DomainView:
    with db.write() as tx:
        domains.set_paused(tx, name, paused=False)
    return get_domain(name, db, ledger)


def view_domains(
    names: Sequence[str], rules: Rules, ledger: RedisBackend | None
) -> list[DomainView]:
    counted = [name for name in names if name != DEFAULT]
    traffic, lessons = {}, {}
    if ledger and counted:
        with suppress(UnavailableError):  # rules can be seen and changed without Redis
            traffic = dict(zip(counted, ledger.traffic.of(counted), strict=True))
            notes = zip(
                counted, ledger.cache.get_many(list(map(learned_method_key, counted))), strict=True
            )
            lessons = {
                name: LearnedMethod.model_validate_json(note) for name, note in notes if note
            }
    return [
        DomainView(
            name=limit.domain,
            rate=limit.rate,
            concurrency=limit.concurrency,
            paused=limit.paused,
            rule=_masked(rules.domains.get(limit.domain)),
            shared=ledger is not None,
            traffic=traffic.get(limit.domain),
            needs=lessons.get(limit.domain),
        )
        for limit in map(rules.limit_of, names)
    ]


def _masked(rule: Rule | None) -> Rule | None:
    return rule and rule.model_copy(update={"headers": mask_headers(rule.headers)})
