"""One look at the local nodes, Redis, the schedulers and their heartbeats."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import urllib3
from urllib3.exceptions import HTTPError

from crawlplatform.client import Client, root_cause
from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import CrawlError, UnavailableError
from scheduler.node.pidfile import local_nodes
from scheduler.policy.diagnosis import ClusterLiveness
from scheduler.policy.units import show_duration
from scheduler.replies import parse_reply

ANSWER_WITHIN_SECONDS = 6
LONGEST_CRON_LAG = timedelta(minutes=1)


@dataclass(frozen=True)
class Target:
    folder: Path
    urls: Sequence[str] | None
    """None if the schedulers are not to be looked at."""
    token: str = field(repr=False)
    redis_url: str = field(repr=False)


@dataclass(frozen=True)
class Observation:
    """What could not be looked at has none, and so stays as it was last known."""

    subject: str
    good: str
    bad: str
    cause: str = ""
    """Empty if all is well."""
    page: str = "/"


def look(target: Target) -> list[Observation]:
    urls = target.urls or ()
    with ThreadPoolExecutor(len(urls) + 1) as threads:
        own_redis = threads.submit(_ping, target.redis_url) if target.redis_url else None
        replies = dict(zip(urls, threads.map(_health, urls), strict=True))
    answers = {url: reply for url, reply in replies.items() if isinstance(reply, dict)}
    silent = "; ".join(f"{url}: {reply}" for url, reply in replies.items() if url not in answers)
    found = list(_from_health(list(answers.values()), skip_redis=own_redis is not None))
    if target.urls is not None:
        cause = "" if answers else f"Nothing is being scheduled ({silent or 'none is running'})."
        found.insert(
            0, Observation("schedulers", "A scheduler answers", "No scheduler answers", cause)
        )
    if own_redis:
        found.append(Observation("redis", "Redis answers", "Redis is down", own_redis.result()))
    working = [url for url, checks in answers.items() if checks["database"]]
    return [*found, *_heartbeats(target, working)]


def _health(url: str) -> dict[str, bool] | str:
    """Its checks, or why there are none."""
    try:
        reply = urllib3.request(
            "GET", f"{url}/health", retries=False, timeout=ANSWER_WITHIN_SECONDS
        )
    except HTTPError as error:
        return root_cause(error)
    with suppress(ValueError, KeyError, TypeError):
        return {"database": False} | dict(reply.json()["checks"])
    return f"HTTP {reply.status}"


def _from_health(answers: list[dict[str, bool]], *, skip_redis: bool) -> Iterator[Observation]:
    for name, good, bad, cause in (
        ("database", "The database answers", "The database is down", "No scheduler can reach it."),
        (
            "leader",
            "A scheduler leads",
            "No scheduler leads",
            "No schedule fires. Read their logs.",
        ),
        (
            "redis",
            "Redis answers",
            "Redis is down",
            "No scheduler can reach it, so crawling waits.",
        ),
    ):
        known = [checks[name] for checks in answers if name in checks]
        if known and not (skip_redis and name == "redis"):
            yield Observation(name, good, bad, "" if any(known) else cause)


def _ping(url: str) -> str:
    try:
        RedisBackend(Connection(url)).ping()
    except UnavailableError as error:
        return str(error)
    return ""


def _heartbeats(target: Target, working: Sequence[str]) -> Iterator[Observation]:
    pulse = None
    if working:
        refusal = ""
        try:
            client = Client(working, target.token, timeout=ANSWER_WITHIN_SECONDS)
            pulse = parse_reply(ClusterLiveness, client.get("/api/pulse"))
        except CrawlError as error:
            refusal = f"It asked a scheduler, and was told: {error}"
        yield Observation("pulse", "Heartbeats can be read", "Heartbeats cannot be read", refusal)
    if pulse:
        yield Observation(
            "loops", "The leader keeps up", "The leader does not keep up", _lag(pulse)
        )
    for node, trouble in local_nodes(target.folder):
        if not (pulse or trouble or target.urls is None):  # whether it is heard is not known
            continue
        seen = pulse.nodes.get(node.id) if pulse else None
        if seen and seen.draining:
            trouble = ""
        elif pulse and not (seen and seen.alive):
            trouble = trouble or "It is running, but the schedulers do not hear from it."
        name = f"Node {node.name}"
        yield Observation(
            f"node {node.name}", f"{name} is up", f"{name} is down", trouble, "/nodes"
        )


def _lag(pulse: ClusterLiveness) -> str:
    if (lag := timedelta(seconds=pulse.cron_lag_seconds)) > LONGEST_CRON_LAG:
        return f"A schedule fell due {show_duration(lag)} ago, and has not fired."
    if pulse.unrescued_attempts:
        return f"The heartbeats of {pulse.unrescued_attempts:,} attempts are stale, and they stay."
    return ""
