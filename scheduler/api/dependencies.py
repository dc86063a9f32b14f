"""What a route can ask for: the scheduler's resources, the caller, and common parameters."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer
from pydantic import AfterValidator

from crawlplatform.archive.storage import Storage
from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Role
from scheduler.archive import NO_ARCHIVE, Archive
from scheduler.config import Config
from scheduler.credentials import token_of
from scheduler.policy.item_filters import ItemFilter
from scheduler.services.auth import Caller
from scheduler.services.exports import FileFormat
from scheduler.services.self_checks import SelfChecks
from scheduler.store.database import Database
from scheduler.vault import Vault


async def _database(request: Request) -> Database:
    db: Database = request.state.db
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


async def _self_checks(request: Request) -> SelfChecks:
    checks: SelfChecks = request.app.state.self_checks
    return checks


async def _redis(request: Request) -> Connection | None:
    connection: Connection | None = request.app.state.redis
    return connection


Redis = Annotated[Connection | None, Depends(_redis)]


async def _backend(redis: Redis) -> RedisBackend | None:
    return RedisBackend(redis) if redis else None


async def _storage(archive: Annotated[Archive | None, Depends(_archive)]) -> Storage:
    if archive is None:
        raise ConflictError(NO_ARCHIVE)
    return archive.storage


# HTTPBearer only adds the Authorize button to /docs.
async def _token(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> str:
    return token_of(request.method, request.headers.get)


Db = Annotated[Database, Depends(_database)]
Settings = Annotated[Config, Depends(_config)]
OptionalArchive = Annotated[Archive | None, Depends(_archive)]
ArchiveStorage = Annotated[Storage, Depends(_storage)]
SecretVault = Annotated[Vault, Depends(_vault)]
OptionalBackend = Annotated[RedisBackend | None, Depends(_backend)]
OwnChecks = Annotated[SelfChecks, Depends(_self_checks)]
BearerToken = Annotated[str, Depends(_token)]


async def authenticated_caller(request: Request, _: BearerToken) -> Caller:
    """The Authenticator identifies the caller of every route that depends on this."""
    caller: Caller = request.state.caller
    return caller


AnyCaller = Annotated[Caller, Depends(authenticated_caller)]


@dataclass(frozen=True)
class RequireRole:
    role: Role

    async def __call__(self, caller: AnyCaller) -> Caller:
        caller.require(self.role)
        return caller


READ, SUBMIT, ADMIN, NODE = (
    Depends(RequireRole(role)) for role in (Role.READ, Role.SUBMIT, Role.ADMIN, Role.NODE)
)
Submitter = Annotated[Caller, SUBMIT]
Admin = Annotated[Caller, ADMIN]


async def _check_submit_rate(request: Request, caller: Submitter) -> None:
    request.app.state.rate_limiter.acquire(caller.name, time.monotonic())


RATE_LIMITED_SUBMIT = Depends(_check_submit_rate)


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 9000:
        raise ValueError("use a year from 1970 to 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


async def _item_filter(
    where: Annotated[
        list[str] | None, Query(description="A condition such as price<10. Repeat it for more.")
    ] = None,
    search: Annotated[str, Query(description="Words that an item's values must all have.")] = "",
) -> ItemFilter:
    return ItemFilter.parse(where or (), search)


Wanted = Annotated[ItemFilter, Depends(_item_filter)]
Glob = Annotated[str, Query(description="Names or globs such as prices-*, separated by commas.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, lt=2**63)]
Time = Annotated[datetime, AfterValidator(_in_utc)]
FileName = Annotated[str, Path(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]
Format = Annotated[FileFormat, Query(alias="format")]
Bom = Annotated[bool, Query(description="Start a CSV with the mark that tells Excel it is UTF-8.")]
