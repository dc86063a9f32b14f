"""/domains and /domains/{name}"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from crawlplatform.domains import normal_host
from crawlplatform.errors import CrawlError, InvalidError, UnavailableError
from crawlplatform.rules.domain_rules import DEFAULT, Rule
from crawlplatform.rules.rates import interval_of
from scheduler.api.dependencies import Db, Ledger
from scheduler.api.domains import DomainView, get_domain, list_domains, view_domains
from scheduler.api.paging import Page
from scheduler.dashboard.api_client import number_or_text, relay
from scheduler.dashboard.formats import segment
from scheduler.dashboard.redis_state import Probed, RedisState, probe
from scheduler.dashboard.rendering import go_to, render
from scheduler.dashboard.session import Typed
from scheduler.policy.specs import DomainName
from scheduler.store.cluster import domains
from scheduler.store.database import Database

router = APIRouter()

ROWS_A_PAGE = 50


@router.get("/domains")
def show_domains(
    request: Request,
    db: Db,
    redis: Probed,
    search: str = "",
    show: Literal["recent", "rules"] = "recent",
    cursor: str = "",
) -> Response:
    if search := search.strip().lower():
        page = list_domains(db, redis.ledger, ROWS_A_PAGE, cursor, search)
    else:
        show = show if redis.ledger else "rules"
        page = _page(db, redis, show, cursor)
    return render(
        request,
        "domains",
        page=page,
        paces=_paces(redis, page.results),
        redis=redis,
        search=search,
        show=show,
        unlisted=_unlisted(search, page.results),
    )


@router.get("/domains/{name}")
def show_domain(request: Request, name: DomainName, db: Db, redis: Probed) -> Response:
    return _domain(request, name, db, redis)


@router.post("/domains/{name}")
async def set_limit(
    request: Request, name: DomainName, typed: Typed, db: Db, ledger: Ledger
) -> Response:
    """PUT replaces the whole rule, so its headers and ladder are sent back as they are."""
    rule = await run_in_threadpool(_own_rule, db, name)
    rate, at_once = (typed.get(field, "").strip() for field in ("rate", "concurrency"))
    limit = {"rate": rate or None, "concurrency": number_or_text(at_once) if at_once else None}
    try:
        body = rule.model_dump(exclude={"paused"}) | limit
        await relay(request, "PUT", f"/api/domains/{name}", body)
    except CrawlError as error:
        redis = await run_in_threadpool(probe, ledger)
        return await run_in_threadpool(_domain, request, name, db, redis, typed, error)
    return go_to(request, f"/domains/{segment(name)}", "Running jobs follow the limit within 2 s.")


def _domain(
    request: Request,
    name: str,
    db: Database,
    redis: RedisState,
    typed: dict[str, str] | None = None,
    refusal: CrawlError | None = None,
) -> Response:
    with db.read() as tx:
        rules = domains.rules(tx)
    domain = get_domain(name, db, redis.ledger)
    own = rules.domains.get(name, Rule())
    return render(
        request,
        "domain",
        refusal=refusal,
        name=name,
        domain=domain,
        own=own,
        has_rule=name in rules.domains,
        ladder=rules.ladder_of(domain.name),
        pace=_paces(redis, [domain]).get(domain.name),
        redis=redis,
        typed=typed or {"rate": own.rate or "", "concurrency": own.concurrency or ""},
    )


def _own_rule(db: Database, name: str) -> Rule:
    with db.read() as tx:
        return domains.rules(tx).domains.get(name, Rule())


def _page(db: Database, redis: RedisState, show: str, cursor: str) -> Page[DomainView]:
    with db.read() as tx:
        rules = domains.rules(tx)
    if show == "rules" or redis.ledger is None:
        names = sorted(name for name in {DEFAULT, *rules.domains} if name > cursor)
        following = names[ROWS_A_PAGE - 1] if names[ROWS_A_PAGE:] else None
    else:
        if not isinstance(skip := number_or_text(cursor or "0"), int):
            raise InvalidError("cursor: it should be a whole number; follow the page's own links")
        names = redis.ledger.traffic.recent_domains(ROWS_A_PAGE + 1, skip)
        following = str(skip + ROWS_A_PAGE) if names[ROWS_A_PAGE:] else None
    # By name within the page, or busy domains would change places at every refresh.
    shown = sorted(names[:ROWS_A_PAGE])
    return Page(results=view_domains(shown, rules, redis.ledger), next=following)


def _paces(redis: RedisState, views: Sequence[DomainView]) -> dict[str, tuple[float, float]]:
    """Requests a second, and their share of the limit."""
    intervals = {view.name: interval_of(view.rate) for view in views if view.traffic}
    if redis.ledger:
        with suppress(UnavailableError):
            paces = redis.ledger.traffic.rates(intervals)
            return {name: (pace, pace * intervals[name]) for name, pace in paces.items()}
    return {}


def _unlisted(search: str, found: Sequence[DomainView]) -> str | None:
    """A domain that was searched for and has never been crawled can still be given a rule."""
    with suppress(ValueError):
        if "." in search and (name := normal_host(search)) not in {each.name for each in found}:
            return name
    return None
