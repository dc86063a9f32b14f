"""The routes that nodes and attempts call. crawlplatform.protocol has their messages."""

import time
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from crawlplatform.cluster.frontier import Frontier
from crawlplatform.errors import ConflictError, InvalidError, UnavailableError
from crawlplatform.protocol import (
    PREFIX,
    AttemptClaim,
    ClaimReply,
    Exit,
    Heartbeat,
    HeartbeatReply,
    Launch,
    NodeOrders,
    NodeStatus,
    ProcessInfo,
    Report,
    Seeds,
    TaskExchange,
    TaskReply,
    WorkUnits,
)
from crawlplatform.rules.domain_rules import Rules
from scheduler.api.dependencies import NODE, AnyArchive, Db, Redis, Secret, Settings, TheVault
from scheduler.config import Config
from scheduler.credentials import token_of
from scheduler.policy import liveness
from scheduler.policy.units import parse_size
from scheduler.store.auth import secrets
from scheduler.store.cluster import domains, nodes, proxies
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts, heartbeats, replays, start_urls
from scheduler.store.releases import releases
from scheduler.store.results import items, logs
from scheduler.store.tables import Release
from scheduler.store.tasks import task_claims

router = APIRouter(prefix=PREFIX, include_in_schema=False)

LONG_POLL_SECONDS = 1.0
LOOK_EVERY_SECONDS = 0.04


async def _body(request: Request, _: Secret) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body)]
Position = Annotated[int, Query(ge=0, lt=2**62)]
Word = Annotated[str, Path(pattern=r"^[A-Za-z0-9_]{1,32}$")]


@router.put("/nodes/{node_id}", dependencies=[NODE])
def check_in(node_id: Word, status: NodeStatus, db: Db, archive: AnyArchive) -> NodeOrders:
    with db.write() as tx:
        active = releases.list_active(tx)
        nodes.check_in(tx, node_id, status, active)
        return NodeOrders(
            releases=list(map(releases.reference, active)),
            stop=nodes.attempts_to_stop(tx, status.attempts),
            archive=archive.reference if archive else None,
        )


@router.get("/releases/{release_id}/egg", dependencies=[NODE])
def fetch_egg(release_id: str, db: Db) -> Response:
    with db.read() as tx:
        return Response(releases.read_egg(tx, release_id), media_type="application/zip")


@router.post("/attempts/{attempt_id}/claim", dependencies=[NODE])
def claim(
    attempt_id: str, request: AttemptClaim, db: Db, config: Settings, vault: TheVault
) -> ClaimReply:
    with db.write() as tx:
        job, attempt = attempts.claim(tx, attempt_id, request, has_redis=bool(config.redis_url))
        release = tx.find(Release, Release.id == job.release_id)
        rules, source = _rules(tx, config), replays.source_of(tx, job)
        try:
            values, obstacle = secrets.values(tx, vault, job.project, job.spec.secrets), ""
        except InvalidError as error:
            values, obstacle = {}, str(error)
    if release is None:  # deleted in the instant of the submission; the attempt will be lost
        raise ConflictError(f"version {job.version} of {job.project} has been removed")
    launch = Launch(
        attempt_id=attempt.id,
        attempt_number=attempt.number,
        job_id=job.id,
        project=job.project,
        spider=job.spider,
        args=job.spec.args,
        settings=job.spec.settings,
        planned_at=job.planned_at,
        heartbeat_seconds=liveness.heartbeat_interval(config.lost_after).total_seconds(),
        grace_seconds=liveness.STOP_GRACE.total_seconds(),
        redis_url=config.redis_url,
        rules=rules,
        bot_name=config.bot_name,
        on_frontier=job.on_frontier,
        user_agents=config.user_agents,
        engine=job.spec.engine,
        proxy=job.spec.proxy,
        screenshot=job.spec.screenshot,
        allow_networks=config.allow_networks,
        batch_size=job.spec.batch_size if job.task_counts else 0,
        idle_seconds=config.page_idle.total_seconds() if job.on_demand else 0,
        archive_url=config.archive_url if source.spec.archive else None,
        record_to=job.folder if job.spec.archive else None,
        replay_from=source.folder if job.replay_of else None,
        is_trial=job.is_verification,
        secrets=values,
    )
    return ClaimReply(
        launch=launch,
        release=releases.reference(release),
        memory_bytes=parse_size(job.spec.memory),
        obstacle=obstacle,
    )


@router.post("/attempts/{attempt_id}/heartbeat")
def heartbeat(attempt_id: str, beat: Heartbeat, request: Request) -> Response:
    """Without dependencies or a response model, which together cost more than its SQL."""
    state, token = request.app.state, token_of(request.method, request.headers.get)
    with state.db.write() as tx:
        heartbeats.record(tx, attempt_id, token, beat)
        stale = beat.rules_revision != domains.revision(tx)
        advice = HeartbeatReply(rules=_rules(tx, state.config) if stale else None)
    return Response(advice.model_dump_json(), media_type="application/json")


@router.post("/attempts/{attempt_id}/items", status_code=204)
def store_items(attempt_id: str, first: Position, body: Body, db: Db, token: Secret) -> None:
    lines = _lines(body)
    with db.write() as tx:
        job, _ = attempts.lock_running(tx, attempt_id, token)
        items.append(tx, job, first, lines)


@router.post("/attempts/{attempt_id}/frontier")
def join_frontier(attempt_id: str, db: Db, redis: Redis, token: Secret) -> int:
    if redis is None:
        raise UnavailableError("this scheduler has no CRAWL_REDIS_URL")
    with db.write() as tx:
        job, attempt = attempts.lock_running(tx, attempt_id, token)
        return attempts.join_frontier(tx, job, attempt, partial(Frontier, redis, job.id))


@router.post("/attempts/{attempt_id}/units", status_code=204)
def store_units(attempt_id: str, message: WorkUnits, db: Db, token: Secret) -> None:
    with db.write() as tx:
        attempts.store_units(tx, *attempts.lock_running(tx, attempt_id, token), message.units)


@router.post("/attempts/{attempt_id}/seeds", status_code=204)
def keep_seeds(attempt_id: str, message: Seeds, db: Db, token: Secret) -> None:
    with db.write() as tx:
        start_urls.save(tx, attempts.lock_running(tx, attempt_id, token)[0], message.entries)


@router.get("/attempts/{attempt_id}/seeds")
def recall_seeds(attempt_id: str, after: str, db: Db, token: Secret) -> Seeds:
    with db.write() as tx:
        job, _ = attempts.lock_running(tx, attempt_id, token)
        return start_urls.page(tx, replays.source_of(tx, job), after)


@router.post("/attempts/{attempt_id}/tasks")
def exchange_tasks(
    attempt_id: str, message: TaskExchange, db: Db, config: Settings, token: Secret
) -> TaskReply:
    with db.write() as tx:
        job, attempt = attempts.lock_running(tx, attempt_id, token)
        return task_claims.exchange(tx, job, attempt, message, config.task_timeout)


@router.get("/attempts/{attempt_id}/tasks")
def await_tasks(attempt_id: str, db: Db, token: Secret) -> bool:
    """By looking again and again, since a task may come in through another replica."""
    deadline = time.monotonic() + LONG_POLL_SECONDS
    while time.monotonic() < deadline:
        with db.read() as tx:
            if attempts.has_queued_tasks(tx, attempt_id, token):
                return True
        time.sleep(LOOK_EVERY_SECONDS)
    return False


@router.put("/attempts/{attempt_id}/screenshots/{name}")
def keep_screenshot(
    attempt_id: str, name: Word, body: Body, db: Db, archive: AnyArchive, token: Secret
) -> str:
    with db.write() as tx:
        job, _ = attempts.lock_running(tx, attempt_id, token)
        if archive is None:
            return ""
        job.has_archive = True  # first, so that retention knows of every file
    archive.storage.write(f"{job.folder}/{name}.png", body)
    return f"/api/jobs/{job.id}/screenshots/{name}.png"


@router.post("/attempts/{attempt_id}/finish", status_code=204)
def finish(attempt_id: str, report: Report, db: Db, token: Secret) -> None:
    with db.write() as tx:
        attempts.record_report(*attempts.lock_running(tx, attempt_id, token), report)


# The three below come from the node. They describe the process and change none of the job's
# results, so they are welcome even after the attempt has been replaced.


@router.post("/attempts/{attempt_id}/process", status_code=204)
def describe_process(attempt_id: str, news: ProcessInfo, db: Db, token: Secret) -> None:
    with db.write() as tx:
        job, attempt = attempts.lock_authenticated(tx, attempt_id, token)
        if news.warning != attempt.warning:
            logs.append_scheduler_line(tx, job, f"warning: {news.warning}")
        attempt.pid, attempt.warning = news.pid, news.warning


@router.post("/attempts/{attempt_id}/log", status_code=204)
def store_log(attempt_id: str, start: Position, body: Body, db: Db, token: Secret) -> None:
    with db.write() as tx:
        logs.append(tx, *attempts.lock_authenticated(tx, attempt_id, token), start, body)


@router.post("/attempts/{attempt_id}/exit", status_code=204)
def record_exit(attempt_id: str, ending: Exit, db: Db, token: Secret) -> None:
    with db.write() as tx:
        attempts.record_exit(tx, *attempts.lock_authenticated(tx, attempt_id, token), ending)


def _rules(tx: Transaction, config: Config) -> Rules:
    return domains.rules(tx).model_copy(update={"proxies": proxies.pool(tx, config.proxies)})


def _lines(body: bytes) -> list[str]:
    # Split on "\n" alone: splitlines() would also cut at the U+2028 that JSON allows in a string.
    try:
        *lines, rest = body.decode().split("\n")
    except UnicodeDecodeError:
        raise InvalidError("body: items must be UTF-8") from None
    if rest or b"\0" in body:
        raise InvalidError("body: items must be JSON lines, each ended by a newline")
    return lines
