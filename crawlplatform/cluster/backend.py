"""The rate limiter, health scores and cache: in Redis for a cluster, or else in this process."""

from crawlplatform.cluster.cache import LocalCache, RedisCache
from crawlplatform.cluster.connection import Connection
from crawlplatform.cluster.health import LocalHealthStore, RedisHealthStore
from crawlplatform.cluster.local_limiter import LocalRateLimiter
from crawlplatform.cluster.rate_limiter import RateLimiter
from crawlplatform.cluster.redis_limiter import RedisRateLimiter
from crawlplatform.cluster.traffic import TrafficStats


class RedisBackend:
    """Its calls block, and raise UnavailableError while Redis is down."""

    shared = True

    def __init__(self, connection: Connection) -> None:
        self.limiter: RateLimiter = RedisRateLimiter(connection)
        self.health = RedisHealthStore(connection)
        self.cache = RedisCache(connection)
        self.traffic = TrafficStats(connection)

    def ping(self) -> None:
        """Try a write, because a full or read-only Redis answers PING but stops every crawl."""
        self.cache.set("ping", b"", 1)
        self.cache.get_many(["ping", "pong"])  # fails in cluster mode, even with a single server


class LocalBackend:
    shared = False

    def __init__(self) -> None:
        self.health = LocalHealthStore()
        self.limiter: RateLimiter = LocalRateLimiter(self.health)
        self.cache = LocalCache()


Backend = RedisBackend | LocalBackend


def open_backend(redis_url: str | None) -> Backend:
    return RedisBackend(Connection(redis_url)) if redis_url else LocalBackend()
