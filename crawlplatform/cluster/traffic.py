"""Reads the statistics that the rate limiter keeps in Redis for each domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crawlplatform.cluster.connection import PREFIX, Connection, domain_keys, translate_outages

RECENT = f"{PREFIX}:domains"
BLOCKED = f"{PREFIX}:blocked"
REFUSALS_IN_A_ROW = 3
# A blocking site still serves robots.txt, and a block page counts as a success until it is read.
MAX_SUCCESSES_WHILE_BLOCKED = 2


@dataclass(frozen=True)
class Traffic:
    """A domain's counts since it was last idle for a week, and its present back-off."""

    requests: int
    successes: int
    blocks: int
    errors: int
    latency_seconds: float
    """The mean latency."""
    total_latency_seconds: float
    waited_seconds: float
    """The total time that requests waited for permits."""
    backing_off_seconds: float
    backing_off_because: str
    slowdown: float
    blocked_because: str
    """Set if the domain refused several requests in a row, and has served almost none since."""
    blocked_seconds_ago: float


class TrafficStats:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._redis = connection, connection.redis

    def of(self, domains: Sequence[str]) -> list[Traffic]:
        keys = [key for domain in domains for key in domain_keys(domain, "counts", "account")]
        now, hashes = self._connection.read_hashes(keys)
        return [_traffic(*pair, now) for pair in zip(hashes[::2], hashes[1::2], strict=True)]

    def recent_domains(self, limit: int, skip: int = 0) -> list[str]:
        """The most recently crawled domains first."""
        return self._latest(RECENT, limit, skip)

    def recently_blocked(self, limit: int) -> list[str]:
        """Some of these domains may have recovered, which their ``Traffic`` shows."""
        return self._latest(BLOCKED, limit)

    def all_domains(self) -> list[str]:
        with translate_outages(self._redis):
            return str(self._connection.lua["members"]([RECENT]), "utf-8").split()

    def rates(self, intervals: Mapping[str, float]) -> dict[str, float]:
        """Each domain's requests a second, over the window in which acquire.lua counts them."""
        spans = {name: max(1, int(1 / each + 1e-9)) * each for name, each in intervals.items()}
        with translate_outages(self._redis), self._redis.pipeline(transaction=False) as batch:
            seconds, microseconds = self._redis.time()
            now = seconds + microseconds / 1e6
            for name, span in spans.items():
                batch.zcount(*domain_keys(name, "window"), now - span, "+inf")
            counts = zip(spans, batch.execute(), strict=True)
        return {name: count / spans[name] for name, count in counts}

    def _latest(self, key: str, limit: int, skip: int = 0) -> list[str]:
        with translate_outages(self._redis):
            return [name.decode() for name in self._redis.zrevrange(key, skip, skip + limit - 1)]


def _traffic(counts: dict[bytes, bytes], state: dict[bytes, bytes], now: float) -> Traffic:
    successes, blocks, errors = (
        int(counts.get(k, 0)) for k in (b"successes", b"blocks", b"errors")
    )
    requests = successes + blocks + errors
    pause = max(0.0, float(state.get(b"paused_until", 0)) - now)
    is_blocked = (
        int(counts.get(b"refusals", 0)) >= REFUSALS_IN_A_ROW
        and successes - int(counts[b"successes_then"]) <= MAX_SUCCESSES_WHILE_BLOCKED
    )
    return Traffic(
        requests=requests,
        successes=successes,
        blocks=blocks,
        errors=errors,
        latency_seconds=round(float(counts.get(b"latency", 0)) / max(1, requests), 4),
        total_latency_seconds=round(float(counts.get(b"latency", 0)), 3),
        waited_seconds=round(float(counts.get(b"waited", 0)), 3),
        backing_off_seconds=round(pause, 3),
        backing_off_because=state[b"cause"].decode() if pause else "",
        slowdown=round(float(state.get(b"slowdown", 1)), 2),
        blocked_because=counts[b"refused_because"].decode() if is_blocked else "",
        blocked_seconds_ago=round(max(0, now - float(counts[b"counted_until"])))
        if is_blocked
        else 0,
    )
