"""Each domain's rule, its effective limit and its traffic."""

from collections.abc import Sequence
from contextlib import suppress
from heapq import nsmallest

from pydantic import BaseModel

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.traffic import Traffic
from crawlplatform.domains import domain_of
from crawlplatform.errors import NotFoundError, UnavailableError
from crawlplatform.masking import mask_headers
from crawlplatform.rules.domain_rules import DEFAULT, Rule, Rules
from crawlplatform.rules.fetch_methods import LearnedMethod, learned_method_key
from scheduler.services.views import Page, split_page
from scheduler.store.cluster import domains
from scheduler.store.database import Database


class DomainView(BaseModel):
    name: str
    rate: str
    concurrency: int
    paused: bool
    rule: Rule | None
    """The domain's own rule. The three fields above also include what it inherits."""
    apart_from: str | None
    """For a subdomain with a rule: its site, whose own limit does not include these requests."""
    shared: bool
    """Whether all jobs share the limit. Without Redis, each process has the whole limit."""
    traffic: Traffic | None
    """None for `*`, and while Redis is missing or down."""
    needs: LearnedMethod | None
    """The fetch method that jobs have learned to use, if plain HTTP was not enough."""


def list_by_name(
    db: Database, backend: RedisBackend | None, limit: int, cursor: str, search: str
) -> Page[DomainView]:
    rules = read_rules(db)
    names = {DEFAULT, *rules.domains}
    with suppress(UnavailableError):
        names.update(backend.traffic.all_domains() if backend else ())
    found = nsmallest(limit + 1, (name for name in names if name > cursor and search in name))
    page, next_cursor = split_page(found, limit, str)
    return Page(results=view_domains(page, rules, backend), next=next_cursor)


def get(db: Database, backend: RedisBackend | None, name: str) -> DomainView:
    """For a host that has no rule of its own, return the domain that it is counted under."""
    rules = read_rules(db)
    counted_as = name if name == DEFAULT else rules.domain_for(_url_of(name))
    return view_domains([counted_as], rules, backend)[0]


def read_rules(db: Database) -> Rules:
    with db.read() as tx:
        return domains.rules(tx)


def save_rule(db: Database, name: str, rule: Rule) -> None:
    """An empty rule for a subdomain is removed, since it would only double the site's limit."""
    with db.write() as tx:
        resolved = domains.resolve(tx, name, rule)
        domains.save(tx, name, None if resolved == Rule() and _site_of(name) else resolved)


def remove_rule(db: Database, name: str) -> None:
    with db.write() as tx:
        if not domains.names_with_rules(tx, [name]):
            raise NotFoundError(f"{name} has no rule; `crawlctl domains` lists them")
        domains.save(tx, name, None)


def set_paused(db: Database, name: str, *, paused: bool) -> None:
    with db.write() as tx:
        domains.set_paused(tx, name, paused=paused)


def view_domains(
    names: Sequence[str], rules: Rules, backend: RedisBackend | None
) -> list[DomainView]:
    counted = [name for name in names if name != DEFAULT]
    traffic, methods = {}, {}
    if backend and counted:
        with suppress(UnavailableError):  # rules can be seen and changed without Redis
            traffic = dict(zip(counted, backend.traffic.of(counted), strict=True))
            cached = zip(
                counted, backend.cache.get_many(list(map(learned_method_key, counted))), strict=True
            )
            methods = {
                name: LearnedMethod.model_validate_json(entry) for name, entry in cached if entry
            }
    return [
        DomainView(
            name=limit.domain,
            rate=limit.rate,
            concurrency=limit.concurrency,
            paused=limit.paused,
            rule=_masked(rules.domains.get(limit.domain)),
            apart_from=_site_of(limit.domain),
            shared=backend is not None,
            traffic=traffic.get(limit.domain),
            needs=methods.get(limit.domain),
        )
        for limit in map(rules.limit_of, names)
    ]


def _masked(rule: Rule | None) -> Rule | None:
    return rule and rule.model_copy(update={"headers": mask_headers(rule.headers)})


def _site_of(name: str) -> str | None:
    """Return the registrable domain of a subdomain."""
    return site if name != DEFAULT and (site := domain_of(_url_of(name))) != name else None


def _url_of(host: str) -> str:
    return f"http://[{host}]" if ":" in host else f"http://{host}"
