"""One replica of the scheduler: the API, and the loops that run while it leads."""

import gc
import logging
import os
import signal
import socket
import sys
import time
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from crawlplatform.client import parse_urls
from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import ClusterModeError, Connection
from crawlplatform.errors import InvalidError, UnavailableError
from crawlplatform.protocol import Role
from scheduler.api.app import create_app
from scheduler.api.connections import IDLE_SECONDS, HttpConnection
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.dashboard.app import with_dashboard
from scheduler.files import make_private_folder, write_private
from scheduler.loops.leadership import Leadership
from scheduler.loops.runner import running_loops
from scheduler.sockets import allow_many_sockets, listen, public_host, url_of
from scheduler.store.auth import tokens
from scheduler.store.database import Database
from scheduler.store.migrations import open_database
from scheduler.vault import Vault

logger = logging.getLogger(__name__)

MIN_TOKEN_LENGTH = 16
TOKEN_VARIABLES = {
    Role.ADMIN: "CRAWL_TOKEN",
    Role.NODE: "CRAWL_NODE_TOKEN",
    Role.READ: "CRAWL_READ_TOKEN",
}
DATABASE_WAIT_SECONDS = 120


def serve(folder: Path, host: str, port: int) -> None:
    config = Config.from_environment()
    _refuse_redis_cluster(config)
    archive = Archive.open(config)
    vault = Vault.open(config, folder)
    allow_many_sockets()
    listener = listen(host, port)
    own_url = url_of(public_host(host), listener.getsockname()[1])
    config = config.model_copy(update={"url": parse_urls(config.url or own_url)[0]})
    db = _wait_for_database(config, folder)
    for library in ("apscheduler", "psycopg"):  # their warnings repeat what the scheduler reports
        logging.getLogger(library).setLevel(logging.ERROR)
    logger.info("Serving on %s", url_of(host, listener.getsockname()[1]))
    # uvicorn raises the signal again once it has stopped. Exit normally, so that the lease is
    # released.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    app = create_app(db, config, archive, vault)
    checks = app.state.self_checks
    leader = Leadership(db, listener.getsockname()[1], checks.database_disk)
    with running_loops(leader, checks, config, archive, vault, folder):
        _run_api(with_dashboard(app), listener)


def _refuse_redis_cluster(config: Config) -> None:
    try:
        if config.redis_url:
            RedisBackend(Connection(config.redis_url)).ping()
    except ClusterModeError:
        raise
    except UnavailableError:
        pass  # a scheduler starts without Redis, and /health reports the outage


def _wait_for_database(config: Config, folder: Path) -> Database:
    """After a reboot, the database may be slower to start than the scheduler."""
    deadline, warned = time.monotonic() + DATABASE_WAIT_SECONDS, False
    while True:
        try:
            db = open_database(config, folder)
            _ensure_tokens(db, folder)
        except UnavailableError as error:
            if time.monotonic() > deadline:
                raise
            if not warned:
                logger.warning("Waiting up to %ss, because %s", DATABASE_WAIT_SECONDS, error)
            warned = True
            time.sleep(1)
        else:
            return db


def _run_api(app: FastAPI, listener: socket.socket) -> None:
    options = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        http=HttpConnection,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    # A crowd of callers causes full collections, which stop every thread. This keeps them short.
    gc.freeze()
    # After each SQL statement a thread waits up to this long for any busy one. The default is 5 ms.
    sys.setswitchinterval(0.0005)
    uvicorn.Server(options).run([listener])


def _given_tokens() -> dict[Role, str]:
    given: dict[Role, str] = {}
    for role, name in TOKEN_VARIABLES.items():
        if not (secret := os.environ.get(name, "")):
            continue
        if len(secret) < MIN_TOKEN_LENGTH:
            otherwise = "one is generated" if role == Role.ADMIN else "use `crawlctl tokens create`"
            raise InvalidError(
                f"{name} must have at least {MIN_TOKEN_LENGTH} characters; "
                f"or leave it unset, and {otherwise}"
            )
        if secret in given.values():
            raise InvalidError(f"{name} repeats another role's token; give each role its own")
        given[role] = secret
    return given


def _ensure_tokens(db: Database, folder: Path) -> None:
    """Register the environment's tokens, and create an admin token if there is none."""
    given = _given_tokens()
    with db.write() as tx:
        tokens.lock_all(tx)
        for role, secret in given.items():
            tokens.register(tx, role, role, secret)
        if not tokens.any_admin(tx):
            path, secret = make_private_folder(folder) / "admin.token", tokens.generate()
            write_private(path, secret + "\n")
            tokens.register(tx, "admin", Role.ADMIN, secret)
            logger.info("The first admin token is in %s", path)
