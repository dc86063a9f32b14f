"""Health scores of proxies and domains, with a cool-down that doubles after each failure."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from crawlplatform.backoff import exponential
from crawlplatform.cluster.connection import PREFIX, Connection, translate_outages
from crawlplatform.rules.proxy_faults import SILENT, is_down

HEALTH_PREFIX = f"{PREFIX}:standing:"
SMOOTHING = 0.2  # the weight of the newest observation in a score
KEEP_HEALTH_SECONDS = 86400
SILENT_COOLDOWN_SECONDS = 60


@dataclass(frozen=True)
class Observation:
    """One success or failure of a proxy or domain."""

    subject: str
    first_cooldown: float
    max_cooldown: float
    fault: str = ""
    """Empty for a success, which ends the cool-down."""
    min_cooldown: float = 0
    """The least that is left of the cool-down after this failure, even if it had begun before."""


def proxy_health(proxy_id: str, fault: str = "") -> Observation:
    """Whether a proxy answers. It is not used during its cool-down.

    Trying a silent proxy costs a request seconds, so that is left to the leader's checks.
    """
    minimum = SILENT_COOLDOWN_SECONDS if fault in SILENT else 0
    return Observation(f"proxy:{proxy_id}", 2, 300, fault, minimum)


def proxy_domain_health(proxy_id: str, domain: str, fault: str = "") -> Observation:
    """Whether a domain accepts a proxy. Other proxies are preferred during the cool-down."""
    return Observation(f"proxy:{proxy_id}:{domain}", 60, 3600, fault)


def domain_health(domain: str, fault: str = "") -> Observation:
    """Whether a domain accepts the crawler at all. The domain is paused during the cool-down."""
    return Observation(f"domain:{domain}", 5, 300, fault)


@dataclass(frozen=True)
class HealthScore:
    score: float = 1.0
    strikes: int = 0
    cooling_seconds: float = 0.0
    fault: str = ""
    requests: int = 0
    has_answered: bool = False

    @property
    def is_proven(self) -> bool:
        """Whether it has answered, and has not failed since. acquire.lua agrees."""
        return self.has_answered and not self.fault

    @property
    def awaits_answer(self) -> bool:
        """Whether a mere answer proves it. After some faults, only a request that works does."""
        return not self.fault or is_down(self.fault)

    def after(self, seen: Observation) -> "HealthScore":
        """Follows observe.lua. Failures during a cool-down count as one strike."""
        score = self.score * (1 - SMOOTHING) + (0 if seen.fault else SMOOTHING)
        if not seen.fault:
            return HealthScore(score, requests=self.requests, has_answered=True)
        if self.cooling_seconds:
            seconds = max(self.cooling_seconds, seen.min_cooldown)
            return replace(self, cooling_seconds=seconds, fault=seen.fault)
        strikes = self.strikes + 1
        seconds = exponential(strikes, first=seen.first_cooldown, maximum=seen.max_cooldown)
        seconds = max(seconds, seen.min_cooldown)
        return HealthScore(score, strikes, seconds, seen.fault, self.requests, self.has_answered)


class RedisHealthStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def record(self, seen: Observation) -> float:
        """Return the seconds of cool-down that the subject has left."""
        cooldown = [seen.first_cooldown, seen.max_cooldown]
        arguments = [seen.fault, *cooldown, SMOOTHING, KEEP_HEALTH_SECONDS, seen.min_cooldown]
        with translate_outages(self._connection.redis):
            return float(self._connection.lua["observe"]([HEALTH_PREFIX + seen.subject], arguments))

    def of_proxies(self, proxy_ids: Sequence[str]) -> list[HealthScore]:
        keys = [HEALTH_PREFIX + proxy_health(each).subject for each in proxy_ids]
        now, hashes = self._connection.read_hashes(keys)
        return [
            HealthScore(
                score=round(float(fields.get(b"score", 1)), 2) if b"answered" in fields else 0.0,
                strikes=int(fields.get(b"strikes", 0)),
                cooling_seconds=round(max(0.0, float(fields.get(b"cool_at", 0)) - now), 3),
                fault=fields.get(b"fault", b"").decode(),
                requests=int(fields.get(b"requests", 0)),
                has_answered=b"answered" in fields,
            )
            for fields in hashes
        ]


class LocalHealthStore:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._scores: dict[str, tuple[HealthScore, float]] = {}

    def record(self, seen: Observation) -> float:
        health = self.get(seen.subject).after(seen)
        self._scores[seen.subject] = (health, self._clock())
        return health.cooling_seconds

    def of_proxies(self, proxy_ids: Sequence[str]) -> list[HealthScore]:
        return [self.get(proxy_health(each).subject) for each in proxy_ids]

    def get(self, subject: str) -> HealthScore:
        if subject not in self._scores:
            return HealthScore()
        health, since = self._scores[subject]
        left = max(0.0, health.cooling_seconds - (self._clock() - since))
        return replace(health, cooling_seconds=left)
