"""Builds the API's application from its routes."""

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from crawlplatform import __version__
from crawlplatform.cluster.connection import Connection
from scheduler.api import errors
from scheduler.api.routes import (
    alerts,
    archives,
    crawl,
    domains,
    health,
    jobs,
    nodes,
    projects,
    protocol,
    proxies,
    results,
    schedules,
    scrapyd,
    scrapyd_files,
    secrets,
    tasks,
    tokens,
)
from scheduler.api.schema_names import with_released_names
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.services.auth import SubmitRateLimiter
from scheduler.services.self_checks import SelfChecks
from scheduler.store.database import Database
from scheduler.vault import Vault

ROUTES = (
    protocol,
    jobs,
    tasks,
    results,
    archives,
    crawl,
    alerts,
    schedules,
    domains,
    proxies,
    projects,
    secrets,
    nodes,
    tokens,
    health,
    scrapyd,
    scrapyd_files,
)


def create_app(db: Database, config: Config, archive: Archive | None, vault: Vault) -> FastAPI:
    app = FastAPIOffline(
        title="crawlplatform",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # otherwise the page calls swagger.io
    )
    app.state.db, app.state.config, app.state.archive = db, config, archive
    app.state.vault = vault
    app.state.redis = Connection(config.redis_url) if config.redis_url else None
    app.state.rate_limiter = SubmitRateLimiter(config.submit_rate)
    errors.install(app)
    app.state.self_checks = SelfChecks(db, archive)
    for module in ROUTES:
        app.include_router(module.router)
    generate = app.openapi
    app.openapi = lambda: with_released_names(generate())  # type: ignore[method-assign]
    return app
