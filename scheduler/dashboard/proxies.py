"""/proxies"""

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, OptionalBackend, Settings
from scheduler.config import Config
from scheduler.dashboard.actions import Action, Click, Done, Preview
from scheduler.dashboard.forms import Form, validate
from scheduler.dashboard.redis_state import ProbedRedis, RedisState, probe
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import authorize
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
    return redirect(request, "/proxies", f"Read {counts.read:,}, and added {counts.added:,}.")


def _page(
    request: Request,
    db: Database,
    config: Config,
    redis: RedisState,
    form: dict[str, str],
    error: CrawlError | None = None,
) -> Response:
    search, cursor = (request.query_params.get(name, "").strip() for name in ("search", "cursor"))
    return render(
        request,
        "proxies",
        error=error,
        page=proxies.list_by_id(db, config, redis.backend, PAGE_SIZE, cursor, search),
        configured={proxy.id for proxy in config.proxies},
        search=search,
        redis=redis,
        form=form,
    )


def _name_proxy(click: Click) -> Preview:
    pool = proxies.pool(click.db, click.config)
    return Preview({proxy.id: str(proxy) for proxy in pool}.get(click.name, ""))


@Action(
    "/proxies/{name}/remove",
    "Remove proxy",
    Role.ADMIN,
    "Running jobs stop using the proxy. To add it again, you need its login.",
    back="/proxies",
    preview=_name_proxy,
)
def remove_proxy(click: Click) -> Done:
    proxies.remove(click.db, click.config, click.name)
    return Done("The proxy is removed.")
