"""The watchdog's checks of the local nodes and disk, Redis, the schedulers and their heartbeats."""

import shutil
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from crawlplatform.client import Client
from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import CrawlError, UnavailableError
from crawlplatform.replies import parse_reply
from scheduler.health import read_health
from scheduler.node.pidfile import local_nodes
from scheduler.policy.diagnosis import ClusterLiveness
from scheduler.policy.disks import MIN_FREE_BYTES, DiskSpace
from scheduler.policy.units import show_duration

HOST = socket.gethostname()
ANSWER_WITHIN_SECONDS = 6
MAX_CRON_LAG = timedelta(minutes=1)
HEALTH_FAILURES = {
    "database": "No scheduler can reach it.",
    "database_disk": "Schedules and jobs wait. Free some space on that disk, or enlarge it.",
    "leader": "No schedule fires. Read their logs.",
    "redis": "No scheduler can reach it, so crawling waits.",
    "archive": "No scheduler can write to it. `crawlctl doctor` says why.",
}
TITLES = {  # for a check that passes, and for one that fails
    "schedulers": ("A scheduler answers", "No scheduler answers"),
    "database": ("The database answers", "The database is down"),
    "database_disk": ("The database has room on its disk", "The database has a full disk"),
    "leader": ("A scheduler leads", "No scheduler leads"),
    "redis": ("Redis answers", "Redis is down"),
    "archive": ("The archive works", "The archive cannot be used"),
    "disk": (f"{HOST} has room on its disk", f"{HOST} has a full disk"),
    "pulse": ("Heartbeats can be read", "Heartbeats cannot be read"),
    "loops": ("The leader keeps up", "The leader does not keep up"),
}


@dataclass(frozen=True)
class ProbeTarget:
    folder: Path
    urls: Sequence[str] | None  # None if the schedulers are not to be checked
    token: str = field(repr=False)
    redis_url: str = field(repr=False)


@dataclass(frozen=True)
class ProbeResult:
    """A subject that could not be checked gets no result, and so keeps its last known state."""

    subject: str
    ok_title: str
    failed_title: str
    cause: str = ""  # empty if the check passed
    page: str = "/"


def run_probes(target: ProbeTarget) -> list[ProbeResult]:
    urls = target.urls or ()
    with ThreadPoolExecutor(len(urls) + 1) as threads:
        own_redis = threads.submit(_ping, target.redis_url) if target.redis_url else None
        replies = dict(zip(urls, threads.map(read_health, urls), strict=True))
    answers = {url: reply for url, reply in replies.items() if isinstance(reply, dict)}
    silent = "; ".join(f"{url}: {reply}" for url, reply in replies.items() if url not in answers)
    found = list(_from_health(list(answers.values()), skip_redis=own_redis is not None))
    if target.urls is not None:
        cause = "" if answers else f"Nothing is being scheduled ({silent or 'none is running'})."
        found.insert(0, _result("schedulers", cause))
    if own_redis:
        found.append(_result("redis", own_redis.result()))
    # While the database's disk is full, no heartbeat is stored, so their absence means nothing.
    has_room = all(checks.get("database_disk", True) for checks in answers.values())
    working = [url for url, checks in answers.items() if checks["database"] and has_room]
    return [*found, *_heartbeats(target, working), _own_disk(target.folder)]


def _result(subject: str, cause: str) -> ProbeResult:
    return ProbeResult(subject, *TITLES[subject], cause)


def _own_disk(folder: Path) -> ProbeResult:
    """A full disk may be why a scheduler or a node of this machine is down."""
    total, _, free = shutil.disk_usage(folder)
    is_full = free < MIN_FREE_BYTES
    return _result("disk", f"For {folder}, {DiskSpace(total, free)}" if is_full else "")


def _from_health(answers: list[dict[str, bool]], *, skip_redis: bool) -> Iterator[ProbeResult]:
    for name, cause in HEALTH_FAILURES.items():
        known = [checks[name] for checks in answers if name in checks]
        if known and not (skip_redis and name == "redis"):
            # A replica that has had no write refused cannot tell that the disk is full.
            passed = all(known) if name == "database_disk" else any(known)
            yield _result(name, "" if passed else cause)


def _ping(url: str) -> str:
    try:
        RedisBackend(Connection(url)).ping()
    except UnavailableError as error:
        return str(error)
    return ""


def _heartbeats(target: ProbeTarget, working: Sequence[str]) -> Iterator[ProbeResult]:
    liveness = None
    if working:
        failure = ""
        try:
            client = Client(working, target.token, timeout=ANSWER_WITHIN_SECONDS)
            liveness = parse_reply(ClusterLiveness, client.get("/api/pulse"))
        except CrawlError as error:
            failure = f"The request to a scheduler failed: {error}"
        yield _result("pulse", failure)
    if liveness:
        yield _result("loops", _lag(liveness))
    for node, problem in local_nodes(target.folder):
        if not (liveness or problem or target.urls is None):
            continue  # it is not known whether the schedulers hear from it
        seen = liveness.nodes.get(node.id) if liveness else None
        if seen and seen.draining:
            problem = ""
        elif liveness and not (seen and seen.alive):
            problem = problem or "It is running, but the schedulers do not hear from it."
        name = f"Node {node.name}"
        yield ProbeResult(
            f"node {node.name}", f"{name} is up", f"{name} is down", problem, "/nodes"
        )


def _lag(liveness: ClusterLiveness) -> str:
    if stopped := ", ".join(liveness.stopped_loops):
        return f"These loops have stopped: {stopped}. `crawlctl doctor` says on which scheduler."
    if (lag := timedelta(seconds=liveness.cron_lag_seconds)) > MAX_CRON_LAG:
        return f"A schedule fell due {show_duration(lag)} ago, and has not fired."
    if liveness.unrescued_attempts:
        return f"{liveness.unrescued_attempts:,} silent attempts have not been rescued."
    return ""
