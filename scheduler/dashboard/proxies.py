"""/proxies"""

from fastapi import APIRouter, Request, Response

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import CrawlError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, OptionalBackend, Settings
from scheduler.config import Config
from scheduler.dashboard.actions import Action, Click, Done, Preview
from scheduler.dashboard.forms import Form, validate
from scheduler.dashboard.redis_state import ProbedRedis, RedisState, probe
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import authorize
from scheduler.policy.proxy_pool import ProxyHealth, describe_added, warnings_for_removal
from scheduler.services import proxies
from scheduler.services.proxies import ProxyList
from scheduler.store.database import Database

router = APIRouter()

PAGE_SIZE = 50


@router.get("/proxies")
def show_proxies(request: Request, db: Db, config: Settings, redis: ProbedRedis) -> Response:
    return _page(request, db, config, redis, {})


@router.post("/proxies")
def add_proxies(
    request: Request, form: Form, db: Db, config: Settings, backend: OptionalBackend
) -> Response:
    fields = {name: text for name in ("tier", "rate") if (text := form.get(name, "").strip())}
    try:
        authorize(request, Role.ADMIN)
        counts = proxies.add(db, validate(ProxyList, fields | {"text": form.get("text", "")}))
    except CrawlError as error:
        return _page(request, db, config, probe(backend), form, error)
    return redirect(request, "/proxies", describe_added(counts.model_dump()))


def _page(
    request: Request,
    db: Database,
    config: Config,
    redis: RedisState,
    form: dict[str, str],
    error: CrawlError | None = None,
) -> Response:
    query = request.query_params
    search, cursor = (query.get(name, "").strip() for name in ("search", "cursor"))
    health = next((each for each in ProxyHealth if each == query.get("health")), None)
    views = proxies.view_all(db, config, redis.backend)
    return render(
        request,
        "proxies",
        error=error,
        page=proxies.page_of(views, PAGE_SIZE, cursor, search, health),
        summary=proxies.summarize(db, views),
        can_remove_down=bool(proxies.removable_down(views, config)),
        configured={proxy.id for proxy in config.proxies},
        search=search,
        health=health,
        redis=redis,
        form=form,
    )


def _preview_removal(click: Click) -> Preview:
    views = proxies.view_all(click.db, click.config, None)
    names = {each.id: f"{each.address} {each.label}".strip() for each in views}
    warnings = warnings_for_removal(proxies.pool(click.db, click.config), {click.name})
    return Preview(names.get(click.name, ""), warnings)


@Action(
    "/proxies/{name}/remove",
    "Remove proxy",
    Role.ADMIN,
    "Running jobs stop using the proxy. To add it again, you need its login.",
    back="/proxies",
    preview=_preview_removal,
)
def remove_proxy(click: Click) -> Done:
    proxies.remove(click.db, click.config, click.name)
    return Done("The proxy was removed.")


def _preview_removal_of_down(click: Click) -> Preview:
    views = proxies.view_all(click.db, click.config, _backend(click.config))
    down = proxies.removable_down(views, click.config)
    warnings = warnings_for_removal(proxies.pool(click.db, click.config), down)
    return Preview(f"{len(down):,} of {len(views):,} in the pool", warnings)


@Action(
    "/proxies/remove-down",
    "Remove all that are down",
    Role.ADMIN,
    "A proxy that is down may come back by itself. To add one again, you need its login.",
    back="/proxies",
    preview=_preview_removal_of_down,
)
def remove_down_proxies(click: Click) -> Done:
    done = proxies.remove_down(click.db, click.config, _backend(click.config))
    return Done(f"Removed {done.removed:,} that {'was' if done.removed == 1 else 'were'} down.")


def _backend(config: Config) -> RedisBackend | None:
    return RedisBackend(Connection(config.redis_url)) if config.redis_url else None
