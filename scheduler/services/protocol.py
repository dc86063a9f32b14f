"""What the scheduler answers to nodes and attempts, where that takes more than one store call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from crawlplatform.cluster.connection import Connection
from crawlplatform.cluster.frontier import Frontier
from crawlplatform.errors import ConflictError, InvalidError, UnavailableError
from crawlplatform.protocol import (
    AttemptClaim,
    ClaimReply,
    Exit,
    Heartbeat,
    HeartbeatReply,
    Launch,
    NodeOrders,
    NodeStatus,
    ProcessInfo,
    TaskExchange,
    TaskReply,
)
from crawlplatform.proxies.stats import bytes_by_tier
from crawlplatform.rules.domain_rules import Rules
from crawlplatform.rules.proxy import PLACEHOLDER, Scheme
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.policy import documents, liveness
from scheduler.policy.states import State
from scheduler.policy.units import parse_size
from scheduler.store import batches
from scheduler.store.auth import secrets
from scheduler.store.cluster import domains, nodes, proxies, proxy_use
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import archives, attempts, generations, heartbeats, replays
from scheduler.store.releases import releases
from scheduler.store.repairs import repair_starts
from scheduler.store.results import logs
from scheduler.store.tables import Release
from scheduler.store.tasks import task_claims
from scheduler.store.workloads import Workload
from scheduler.vault import Vault

# A call that needs many transactions ends after this long, before a node would give up on it.
SECONDS_PER_CALL = 3
UNKNOWN_REVISION = -1


def check_in(db: Database, archive: Archive | None, node_id: str, status: NodeStatus) -> NodeOrders:
    db = db.for_workload(Workload.NODES)
    if status.joining:
        batches.repeat(db, lambda tx: nodes.give_up_attempts(tx, node_id, status.key), _deadline())
    with db.read() as tx:
        active = releases.list_active(tx)
        stop = nodes.attempts_to_stop(tx, status.attempts)
        is_idle = not (status.attempts or status.joining or _is_preparing(status, active))
        interval = liveness.report_interval(nodes.count(tx), is_idle=is_idle)
    with db.write() as tx:
        tx.is_routine = not (status.joining or status.problem)
        nodes.check_in(tx, node_id, status, active)
    return NodeOrders(
        releases=list(map(releases.reference, active)),
        stop=stop,
        archive=archive.reference if archive else None,
        report_seconds=interval.total_seconds(),
    )


def _is_preparing(status: NodeStatus, active: Sequence[Release]) -> bool:
    """Whether jobs may be waiting for the node's next report."""
    lacks_libraries = any(each.requirements and each.id not in status.stock for each in active)
    return bool(lacks_libraries or status.problem or status.archive_problem)


def claim(
    db: Database, config: Config, vault: Vault, attempt_id: str, request: AttemptClaim
) -> ClaimReply:
    deadline = _deadline()
    while True:
        with db.write() as tx:
            claimed = attempts.claim(tx, attempt_id, request, has_redis=bool(config.redis_url))
            earlier = claimed and archives.begin_reuse(tx, claimed[0], config.keep_archives)
        if claimed:
            break
        batches.pause(deadline)
    job, attempt = claimed
    with db.read() as tx:
        release = tx.find(Release, Release.id == job.release_id)
        source = replays.source_of(tx, job)
        retries = replays.archived_retries(tx, source, job.created_at) if job.replay_of else []
        interval = liveness.heartbeat_interval(config.lost_after, attempts.count_active(tx))
        replacements, order = repair_starts.orders_for(tx, job)
        try:
            documents.require_supported(job.spec)
            values, secrets_error = secrets.values(tx, vault, job.project, job.spec.secrets), ""
        except InvalidError as error:
            values, secrets_error = {}, str(error)
    if release is None:  # it was removed just as the job was submitted, so the attempt is lost
        raise ConflictError(f"version {job.version} of {job.project} has been removed")
    rules = _rules(db, config, attempt.id, request.token)
    if any(proxy.scheme != Scheme.HTTP for proxy in rules.proxies):
        # A node of 0.1.0 drops their real addresses, so the attempt has to ask for them itself.
        rules.revision = UNKNOWN_REVISION
    room = config.max_files_size if config.archive_url else 0
    launch = Launch(
        attempt_id=attempt.id,
        attempt_number=attempt.number,
        job_id=job.id,
        project=job.project,
        spider=job.spider,
        args=job.spec.args,
        settings=job.spec.settings,
        planned_at=job.planned_at,
        heartbeat_seconds=interval.total_seconds(),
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
        replay_also=[each.folder for each in retries],
        earlier=earlier,
        incremental=job.spec.incremental,
        is_trial=job.is_verification,
        replacements=replacements,
        repair=order,
        max_file_bytes=None if job.is_verification else room,
        memory_bytes=parse_size(job.spec.memory),
        secrets=values,
    )
    return ClaimReply(
        launch=launch,
        release=releases.reference(release),
        memory_bytes=parse_size(job.spec.memory),
        obstacle=secrets_error,
    )


def heartbeat(
    db: Database, config: Config, attempt_id: str, token: str, beat: Heartbeat
) -> HeartbeatReply:
    db = db.for_workload(Workload.HEARTBEATS)
    has_bytes = bool(bytes_by_tier(beat.stats))
    with db.write() as tx:
        tx.is_routine = True
        is_recorded = not has_bytes and heartbeats.record_quickly(tx, attempt_id, token, beat)
        has_current_rules = beat.rules_revision == domains.revision(tx)
    if not is_recorded:
        with db.write() as tx:
            tx.is_routine = True
            if has_bytes:
                _, attempt = attempts.lock_running(tx, attempt_id, token)
                proxy_use.count_bytes(tx, attempt, beat.stats)
            heartbeats.record(tx, attempt_id, token, beat)
    if has_current_rules:
        return HeartbeatReply(rules=None)
    db = db.for_workload(Workload.ATTEMPTS)  # there may be thousands of rules
    return HeartbeatReply(rules=_rules(db, config, attempt_id, token))


def join_frontier(db: Database, redis: Connection, attempt_id: str, token: str) -> int:
    """Attach an attempt to its job's frontier, and return the job's generation.

    If Redis has lost the frontier, the job's items are deleted and a new generation starts. Redis
    is called between transactions, so each one checks that the generation is still the same.
    """
    deadline = _deadline()
    lost = 0  # a generation that is known to have no frontier
    while True:
        with db.write() as tx:
            job, attempt = attempts.lock_running(tx, attempt_id, token)
            if attempt.generation:
                return attempt.generation
            if job.generation == lost:
                generations.abandon_frontier(job)
            is_new = not generations.is_joined(tx, job)
            has_old_results = is_new and generations.discard_some(tx, job)
        if has_old_results:
            batches.pause(deadline)
            continue
        frontier = Frontier(redis, job.id, generation := job.generation)
        with _showing_outage(db, attempt_id, token):
            if is_new:
                frontier.create()
            elif not frontier.exists():
                lost = generation
                continue
        with db.write() as tx:
            if attempts.join_frontier(*attempts.lock_running(tx, attempt_id, token), generation):
                return generation


def exchange_tasks(
    db: Database, config: Config, attempt_id: str, token: str, message: TaskExchange
) -> TaskReply:
    deadline = _deadline()
    while True:
        with db.write() as tx:
            job, attempt = attempts.lock_running(tx, attempt_id, token)
            if not task_claims.trim_failed(tx, job, attempt, message):
                return task_claims.exchange(tx, job, attempt, message, config.task_timeout)
        batches.pause(deadline)


def record_exit(db: Database, attempt_id: str, token: str, exit_info: Exit) -> None:
    def is_still_running(tx: Transaction) -> bool:
        job, attempt = attempts.lock_authenticated(tx, attempt_id, token)
        attempts.record_exit(tx, job, attempt, exit_info)
        return attempt.state == State.RUNNING

    batches.repeat(db, is_still_running, _deadline())


def has_queued_tasks(db: Database, attempt_id: str, token: str) -> bool:
    with db.read() as tx:
        return attempts.has_queued_tasks(tx, attempt_id, token)


def store_screenshot(
    db: Database, archive: Archive | None, attempt_id: str, token: str, name: str, png: bytes
) -> str:
    """Return the screenshot's path in the API, or an empty string if there is no archive."""
    with db.write() as tx:
        job, _ = attempts.lock_running(tx, attempt_id, token)
        if archive is None:
            return ""
        job.has_archive = True  # set before writing, so that retention knows of every file
    archive.storage.write(f"{job.folder}/{name}.png", png)
    return f"/api/jobs/{job.id}/screenshots/{name}.png"


def record_process(db: Database, attempt_id: str, token: str, info: ProcessInfo) -> None:
    with db.write() as tx:
        job, attempt = attempts.lock_authenticated(tx, attempt_id, token)
        tx.is_routine = True
        if info.warning != attempt.warning:
            logs.append_scheduler_line(tx, job, f"warning: {info.warning}")
        attempt.pid, attempt.warning = info.pid, info.warning


@contextmanager
def _showing_outage(db: Database, attempt_id: str, token: str) -> Iterator[None]:
    """An attempt repeats a failed call in silence, so the scheduler must tell the job's user."""
    try:
        yield
    except UnavailableError as error:
        with db.write() as tx:
            attempts.wait_for_redis(tx, *attempts.lock_running(tx, attempt_id, token), str(error))
        raise


def _deadline() -> float:
    return monotonic() + SECONDS_PER_CALL


def _rules(db: Database, config: Config, attempt_id: str, token: str) -> Rules:
    """A job that has had a proxy never gets an empty pool, with which it would connect directly."""
    with db.read() as tx:
        rules, pool = domains.rules(tx), proxies.pool(tx, config.proxies)
        had_pool = proxy_use.had_pool(tx, attempts.job_id_of(attempt_id))
    if pool and not had_pool:
        with db.write() as tx:
            proxy_use.note_pool(attempts.lock_running(tx, attempt_id, token)[1])
    return rules.model_copy(update={"proxies": [PLACEHOLDER] if had_pool and not pool else pool})
