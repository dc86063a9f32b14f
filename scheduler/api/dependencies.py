"""What a route can ask for: the database, the configuration, and who is calling."""

import time
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import ForbiddenError, TooFastError, UnauthorizedError
from crawlplatform.protocol import Role
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.credentials import token_of
from scheduler.store.auth import tokens
from scheduler.store.database import Database
from scheduler.vault import Vault

# In the scope of a call that the dashboard passes on. Nothing from the network can set it.
VOUCHED_FOR = "crawl.caller"


class Caller(BaseModel):
    name: str
    role: Role


async def _database(request: Request) -> Database:
    db: Database = request.app.state.db
    return db


async def _config(request: Request) -> Config:
    config: Config = request.app.state.config
    return config


async def _archive(request: Request) -> Archive | None:
    archive: Archive | None = request.app.state.archive
    return archive


async def _vault(request: Request) -> Vault:
    vault: Vault = request.app.state.vault
    return vault


async def _redis(request: Request) -> Connection | None:
    connection: Connection | None = request.app.state.redis
    return connection


Redis = Annotated[Connection | None, Depends(_redis)]


async def _ledger(redis: Redis) -> RedisBackend | None:
    return RedisBackend(redis) if redis else None


# HTTPBearer is there for the Authorize button in /docs.
async def _secret(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> str:
    return "" if VOUCHED_FOR in request.scope else token_of(request.method, request.headers.get)


Db = Annotated[Database, Depends(_database)]
Settings = Annotated[Config, Depends(_config)]
AnyArchive = Annotated[Archive | None, Depends(_archive)]
TheVault = Annotated[Vault, Depends(_vault)]
Ledger = Annotated[RedisBackend | None, Depends(_ledger)]
Secret = Annotated[str, Depends(_secret)]


def identify(db: Database, secret: str) -> Caller:
    with db.read() as tx:
        token = tokens.authenticate(tx, secret)
    if token is None:
        raise UnauthorizedError("the token is unknown or revoked; ask an admin for a new one")
    return Caller(name=token.name, role=token.role)


def _caller(request: Request, db: Db, secret: Secret) -> Caller:
    return request.scope.get(VOUCHED_FOR) or identify(db, secret)


Anyone = Annotated[Caller, Depends(_caller)]


def _needs(role: Role) -> Callable[[Caller], Caller]:
    def check(caller: Anyone) -> Caller:
        if not caller.role.covers(role):
            raise ForbiddenError(
                f"this needs a token with the role {role}, and {caller.name} has {caller.role}"
            )
        return caller

    return check


READ, SUBMIT, ADMIN, NODE = (
    Depends(_needs(role)) for role in (Role.READ, Role.SUBMIT, Role.ADMIN, Role.NODE)
)


async def _within_allowance(
    request: Request, config: Settings, caller: Annotated[Caller, SUBMIT]
) -> Caller:
    if not request.app.state.rate_limiter.try_acquire(caller.name, time.monotonic()):
        raise TooFastError(f"{caller.name} may submit {config.submit_rate}; send this again later")
    return caller


Submitter = Annotated[Caller, SUBMIT]
NEW_WORK = Depends(_within_allowance)
