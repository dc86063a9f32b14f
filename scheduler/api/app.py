"""Puts the routes together."""

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from crawlplatform import __version__
from crawlplatform.cluster.connection import Connection
from crawlplatform.rules.rates import interval_of
from scheduler.api import (
    alerts,
    apply,
    archives,
    changes,
    coverage,
    crawl,
    diagnosis,
    domains,
    errors,
    exports,
    feeds,
    health,
    jobs,
    lists,
    metrics,
    nodes,
    projects,
    protocol,
    proxies,
    replays,
    schedules,
    scrapyd,
    secrets,
    tasks,
    tokens,
)
from scheduler.api.rate_limit import SubmitRateLimiter
from scheduler.api.schema_names import with_released_names
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.store.database import Database
from scheduler.vault import Vault

ROUTES = (
    protocol,
    jobs,
    tasks,
    changes,
    exports,
    feeds,
    archives,
    replays,
    lists,
    crawl,
    alerts,
    schedules,
    apply,
    coverage,
    domains,
    proxies,
    projects,
    secrets,
    nodes,
    tokens,
    health,
    metrics,
    diagnosis,
    scrapyd,
)


def create_app(db: Database, config: Config, archive: Archive | None, vault: Vault) -> FastAPI:
    app = FastAPIOffline(
        title="crawlplatform",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # or it would call swagger.io
    )
    app.state.db, app.state.config, app.state.archive = db, config, archive
    app.state.vault = vault
    app.state.redis = Connection(config.redis_url) if config.redis_url else None
    app.state.rate_limiter = SubmitRateLimiter(interval_of(config.submit_rate))
    errors.install(app)
    for module in ROUTES:
        app.include_router(module.router)
    generate = app.openapi
    app.openapi = lambda: with_released_names(generate())  # type: ignore[method-assign]
    return app
