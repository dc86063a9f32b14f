"""The routes that nodes and attempts call. crawlplatform.protocol defines their messages."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from crawlplatform.errors import InvalidError, UnavailableError
from crawlplatform.protocol import (
    PREFIX,
    AttemptClaim,
    BundleReply,
    ClaimReply,
    Exit,
    FileBundle,
    FinalReport,
    Heartbeat,
    NodeOrders,
    NodeStatus,
    ProcessInfo,
    Seeds,
    TaskExchange,
    TaskReply,
    WorkUnits,
)
from crawlplatform.repair.findings import Findings
from scheduler.api.dependencies import (
    NODE,
    BearerToken,
    Db,
    OptionalArchive,
    Redis,
    SecretVault,
    Settings,
)
from scheduler.credentials import token_of
from scheduler.services import job_files, protocol
from scheduler.store.jobs import attempts, replays, start_urls
from scheduler.store.releases import releases
from scheduler.store.repairs import repairs
from scheduler.store.results import item_writes, logs

router = APIRouter(prefix=PREFIX, include_in_schema=False)

LONG_POLL_SECONDS = 1


async def _body(request: Request, _: BearerToken) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body)]
Position = Annotated[int, Query(ge=0, lt=2**62)]
Number = Annotated[int, Path(ge=0, lt=2**62)]
Identifier = Annotated[str, Path(pattern=r"^[A-Za-z0-9_]{1,32}$")]


@router.put("/nodes/{node_id}", dependencies=[NODE])
def check_in(
    node_id: Identifier, status: NodeStatus, db: Db, archive: OptionalArchive
) -> NodeOrders:
    return protocol.check_in(db, archive, node_id, status)


@router.get("/releases/{release_id}/egg", dependencies=[NODE])
def fetch_egg(release_id: str, db: Db) -> Response:
    with db.read() as tx:
        return Response(releases.read_egg(tx, release_id), media_type="application/zip")


@router.post("/attempts/{attempt_id}/claim", dependencies=[NODE])
def claim(
    attempt_id: str, request: AttemptClaim, db: Db, config: Settings, vault: SecretVault
) -> ClaimReply:
    return protocol.claim(db, config, vault, attempt_id, request)


@router.post("/attempts/{attempt_id}/heartbeat")
def heartbeat(attempt_id: str, beat: Heartbeat, request: Request) -> Response:
    """This has no dependencies and no response model, because they cost more than its SQL."""
    config, token = request.app.state.config, token_of(request.method, request.headers.get)
    reply = protocol.heartbeat(request.state.db, config, attempt_id, token, beat)
    return Response(reply.model_dump_json(), media_type="application/json")


@router.post("/attempts/{attempt_id}/items", status_code=204)
def store_items(attempt_id: str, first: Position, body: Body, db: Db, token: BearerToken) -> None:
    lines = _lines(body)
    with db.write() as tx:
        job, _ = attempts.lock_running(tx, attempt_id, token)
        tx.is_routine = True
        item_writes.append(tx, job, first, lines)


@router.post("/attempts/{attempt_id}/frontier")
def join_frontier(attempt_id: str, db: Db, redis: Redis, token: BearerToken) -> int:
    if redis is None:
        raise UnavailableError("this scheduler has no CRAWL_REDIS_URL")
    return protocol.join_frontier(db, redis, attempt_id, token)


@router.post("/attempts/{attempt_id}/units", status_code=204)
def store_units(attempt_id: str, message: WorkUnits, db: Db, token: BearerToken) -> None:
    with db.write() as tx:
        tx.is_routine = True
        attempts.store_units(tx, *attempts.lock_running(tx, attempt_id, token), message.units)


@router.post("/attempts/{attempt_id}/seeds", status_code=204)
def store_start_urls(attempt_id: str, message: Seeds, db: Db, token: BearerToken) -> None:
    with db.write() as tx:
        start_urls.save(tx, attempts.lock_running(tx, attempt_id, token)[0], message.entries)


@router.get("/attempts/{attempt_id}/seeds")
def read_start_urls(attempt_id: str, after: str, db: Db, token: BearerToken) -> Seeds:
    with db.write() as tx:
        job, _ = attempts.lock_running(tx, attempt_id, token)
        return start_urls.page(tx, replays.source_of(tx, job), after)


@router.post("/attempts/{attempt_id}/tasks")
def exchange_tasks(
    attempt_id: str, message: TaskExchange, db: Db, config: Settings, token: BearerToken
) -> TaskReply:
    return protocol.exchange_tasks(db, config, attempt_id, token, message)


@router.get("/attempts/{attempt_id}/tasks")
async def await_tasks(attempt_id: str, request: Request) -> bool:
    """Answer true as soon as the attempt's job has a queued task, or false after a second."""
    watcher, job_id = request.app.state.task_watcher, attempts.job_id_of(attempt_id)
    async with request.state.call.idle():
        with anyio.move_on_after(LONG_POLL_SECONDS) as waiting:
            await watcher.wait(job_id, lambda activity: activity.queued_tasks != 0)
    if waiting.cancelled_caught:
        return False
    token = token_of(request.method, request.headers.get)
    return await run_in_threadpool(protocol.has_queued_tasks, request.state.db, attempt_id, token)


@router.put("/attempts/{attempt_id}/screenshots/{name}")
def store_screenshot(
    attempt_id: str,
    name: Identifier,
    body: Body,
    db: Db,
    archive: OptionalArchive,
    token: BearerToken,
) -> str:
    return protocol.store_screenshot(db, archive, attempt_id, token, name, body)


@router.post("/attempts/{attempt_id}/files")
def record_bundle(
    attempt_id: str, bundle: FileBundle, db: Db, config: Settings, token: BearerToken
) -> BundleReply:
    return job_files.record_bundle(db, config, attempt_id, token, bundle)


@router.put("/attempts/{attempt_id}/files/{bundle}/{part}")
def store_bundle_part(
    attempt_id: str,
    bundle: Number,
    part: Number,
    body: Body,
    db: Db,
    archive: OptionalArchive,
    token: BearerToken,
) -> str:
    return job_files.store_part(db, archive, attempt_id, token, bundle, part, body)


@router.put("/attempts/{attempt_id}/repair", status_code=204)
def store_findings(attempt_id: str, findings: Findings, db: Db, token: BearerToken) -> None:
    with db.write() as tx:
        repairs.store_findings(tx, attempts.lock_running(tx, attempt_id, token)[0], findings)


@router.post("/attempts/{attempt_id}/finish", status_code=204)
def finish(attempt_id: str, report: FinalReport, db: Db, token: BearerToken) -> None:
    with db.write() as tx:
        tx.is_routine = True
        attempts.record_report(*attempts.lock_running(tx, attempt_id, token), report)


# The node calls the three routes below. They describe the process and change none of the job's
# results, so they are accepted even after the attempt has been replaced.


@router.post("/attempts/{attempt_id}/process", status_code=204)
def record_process(attempt_id: str, info: ProcessInfo, db: Db, token: BearerToken) -> None:
    protocol.record_process(db, attempt_id, token, info)


@router.post("/attempts/{attempt_id}/log", status_code=204)
def store_log(attempt_id: str, start: Position, body: Body, db: Db, token: BearerToken) -> None:
    with db.write() as tx:
        tx.is_routine = True
        logs.append(tx, *attempts.lock_authenticated(tx, attempt_id, token), start, body)


@router.post("/attempts/{attempt_id}/exit", status_code=204)
def record_exit(attempt_id: str, exit_info: Exit, db: Db, token: BearerToken) -> None:
    protocol.record_exit(db, attempt_id, token, exit_info)


def _lines(body: bytes) -> list[str]:
    # Split on "\n" alone: splitlines() would also cut at the U+2028 that JSON allows in a string.
    try:
        *lines, rest = body.decode().split("\n")
    except UnicodeDecodeError:
        raise InvalidError("body: items must be UTF-8") from None
    if rest or b"\0" in body:
        raise InvalidError("body: items must be JSON lines, each ended by a newline")
    return lines
