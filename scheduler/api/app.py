"""Builds the API's application from its routes."""

from fastapi import FastAPI
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline

from crawlplatform import __version__
from crawlplatform.cluster.connection import Connection
from scheduler.api import errors
from scheduler.api.admission import Admission
from scheduler.api.authentication import Authenticator
from scheduler.api.job_watcher import JobWatcher
from scheduler.api.routes import (
    alerts,
    archives,
    crawl,
    domains,
    health,
    jobs,
    latest,
    nodes,
    projects,
    protocol,
    proxies,
    repairs,
    results,
    scaling,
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
from scheduler.store.workloads import Workload
from scheduler.vault import Vault

ROUTES = (
    protocol,
    jobs,
    tasks,
    results,
    latest,
    archives,
    repairs,
    scaling,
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
LOG_POLL_SECONDS = 0.3
TASK_POLL_SECONDS = 0.04


def create_app(db: Database, config: Config, archive: Archive | None, vault: Vault) -> FastAPI:
    app = FastAPIOffline(
        title="crawlplatform",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # otherwise the page calls swagger.io
    )
    app.state.config, app.state.archive, app.state.vault = config, archive, vault
    app.state.redis = Connection(config.redis_url) if config.redis_url else None
    app.state.rate_limiter = SubmitRateLimiter(config.submit_rate)
    app.state.log_watcher = JobWatcher(db, LOG_POLL_SECONDS)
    app.state.task_watcher = JobWatcher(db.for_workload(Workload.ATTEMPTS), TASK_POLL_SECONDS)
    routes = [
        each for module in ROUTES for each in module.router.routes if isinstance(each, APIRoute)
    ]
    app.add_middleware(Admission, db, Authenticator(routes))
    errors.install(app)
    app.state.self_checks = SelfChecks(db, archive)
    for module in ROUTES:
        app.include_router(module.router)
    generate = app.openapi
    app.openapi = lambda: with_released_names(generate())  # type: ignore[method-assign]
    return app
