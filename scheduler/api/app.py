"""Puts the routes together."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from crawlplatform.cluster.connection import Connection
from scheduler.api import (
    apply,
    coverage,
    domains,
    health,
    jobs,
    nodes,
    projects,
    protocol,
    proxies,
    refusals,
    schedules,
    scrapyd,
    tokens,
)
from scheduler.config import Config
from scheduler.store.database import Database

ROUTES = (
    protocol,
    jobs,
    schedules,
    apply,
    coverage,
    domains,
    proxies,
    projects,
    nodes,
    tokens,
    health,
    scrapyd,
)


def create_app(db: Database, config: Config) -> FastAPI:
    app = FastAPIOffline(
        title="crawlplatform",
        version=version("crawlplatform"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # or it would call swagger.io
    )
    app.state.db, app.state.config = db, config
    app.state.redis = Connection(config.redis_url) if config.redis_url else None
    refusals.install(app)
    for module in ROUTES:
        app.include_router(module.router)

    @app.get("/", include_in_schema=False)
    def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app
