"""/domains and /domains/{name}"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request, Response

from crawlplatform.domains import normalize_host
from crawlplatform.errors import CrawlError, UnavailableError
from crawlplatform.protocol import Role
from crawlplatform.rules.certificates import summarize
from crawlplatform.rules.domain_rules import DEFAULT, Rule
from crawlplatform.rules.rates import interval_of
from scheduler.api.dependencies import Db, OptionalBackend
from scheduler.dashboard.actions import Action, Click, Done
from scheduler.dashboard.formats import url_segment
from scheduler.dashboard.forms import Form, parse_cursor, validate
from scheduler.dashboard.redis_state import ProbedRedis, RedisState, probe
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import authorize
from scheduler.policy.spec_types import DomainName
from scheduler.policy.specs import DomainSpec
from scheduler.services import domains
from scheduler.services.domains import DomainView
from scheduler.services.views import Page
from scheduler.store.database import Database

router = APIRouter()

PAGE_SIZE = 50
FIELDS = ("rate", "concurrency", "trust")


@router.get("/domains")
def show_domains(
    request: Request,
    db: Db,
    redis: ProbedRedis,
    search: str = "",
    show: Literal["recent", "rules"] = "recent",
    cursor: str = "",
) -> Response:
    if search := search.strip().lower():
        page = domains.list_by_name(db, redis.backend, PAGE_SIZE, cursor, search)
    else:
        show = show if redis.backend else "rules"
        page = _list_domains(db, redis, show, cursor)
    return render(
        request,
        "domains",
        page=page,
        rates=_current_rates(redis, page.results),
        redis=redis,
        search=search,
        show=show,
        unlisted=_unlisted(search, page.results),
    )


@router.get("/domains/{name}")
def show_domain(request: Request, name: DomainName, db: Db, redis: ProbedRedis) -> Response:
    return _domain_page(request, name, db, redis)


@router.post("/domains/{name}")
def set_limit(
    request: Request, name: DomainName, form: Form, db: Db, backend: OptionalBackend
) -> Response:
    """Change the rule's rate, concurrency and trusted certificates, and keep the rest of it."""
    rule = domains.read_rules(db).domains.get(name, Rule()).model_dump(exclude={"paused"})
    limit = {field: form.get(field, "").strip() or None for field in ("rate", "concurrency")}
    if "trust" in form:
        limit["trust"] = form["trust"].strip() or None
    try:
        authorize(request, Role.ADMIN)
        domains.save_rule(db, name, validate(DomainSpec, rule | limit))
    except CrawlError as error:
        return _domain_page(request, name, db, probe(backend), form, error)
    counted_as = domains.get(db, None, name).name
    message = "You saved the limit. Running jobs follow a change within 2 s."
    if counted_as != name:
        message = (
            f"The form was empty, so {name} has no rule, and shares the limit of {counted_as}."
        )
    return redirect(request, f"/domains/{url_segment(name)}", message)


def _domain_page(
    request: Request,
    name: str,
    db: Database,
    redis: RedisState,
    form: dict[str, str] | None = None,
    error: CrawlError | None = None,
) -> Response:
    rules = domains.read_rules(db)
    domain = domains.get(db, redis.backend, name)
    own = rules.domains.get(name, Rule())
    return render(
        request,
        "domain",
        error=error,
        name=name,
        domain=domain,
        own=own,
        has_rule=name in rules.domains,
        ladder=rules.escalation_steps_of(domain.name),
        current=_current_rates(redis, [domain]).get(domain.name),
        redis=redis,
        trusted=summarize(own.trust) if own.trust else [],
        form=form or {field: getattr(own, field) or "" for field in FIELDS},
    )


def _list_domains(db: Database, redis: RedisState, show: str, cursor: str) -> Page[DomainView]:
    rules = domains.read_rules(db)
    if show == "rules" or redis.backend is None:
        names = sorted(name for name in {DEFAULT, *rules.domains} if name > cursor)
        next_cursor = names[PAGE_SIZE - 1] if names[PAGE_SIZE:] else None
    else:
        skip = parse_cursor(cursor)
        names = redis.backend.traffic.recent_domains(PAGE_SIZE + 1, skip)
        next_cursor = str(skip + PAGE_SIZE) if names[PAGE_SIZE:] else None
    # Sort by name within the page, or busy domains would swap places at every refresh.
    shown = sorted(names[:PAGE_SIZE])
    return Page(results=domains.view_domains(shown, rules, redis.backend), next=next_cursor)


def _current_rates(
    redis: RedisState, views: Sequence[DomainView]
) -> dict[str, tuple[float, float]]:
    """Return each domain's requests per second, and that rate's share of its limit."""
    intervals = {view.name: interval_of(view.rate) for view in views if view.traffic}
    if redis.backend:
        with suppress(UnavailableError):
            rates = redis.backend.traffic.rates(intervals)
            return {name: (current, current * intervals[name]) for name, current in rates.items()}
    return {}


def _unlisted(search: str, found: Sequence[DomainView]) -> str | None:
    """Return a searched domain that was never crawled, since it can still be given a rule."""
    with suppress(ValueError):
        if "." in search and (name := normalize_host(search)) not in {each.name for each in found}:
            return name
    return None


@Action("/domains/{name}/pause", "Pause", Role.ADMIN)
def pause_domain(click: Click) -> Done:
    domains.set_paused(click.db, validate(DomainName, click.name), paused=True)
    return Done("You paused the domain.")


@Action("/domains/{name}/resume", "Resume", Role.ADMIN)
def resume_domain(click: Click) -> Done:
    domains.set_paused(click.db, validate(DomainName, click.name), paused=False)
    return Done("You took the pause out of the domain's own rule.")


@Action(
    "/domains/{name}/remove",
    "Remove rule",
    Role.ADMIN,
    "The domain loses its own limit, pause, headers, ladder and trusted certificates, and follows "
    "the default.",
)
def remove_rule(click: Click) -> Done:
    domains.remove_rule(click.db, validate(DomainName, click.name))
    return Done("You removed the rule.")
