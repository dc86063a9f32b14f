"""Checks the proxies in the background, so that requests need not discover which ones work."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.health import HealthScore, proxy_health
from crawlplatform.proxies.checks import check_response, check_url
from crawlplatform.rules.proxy import Proxy
from scheduler.config import Config
from scheduler.loops.bad_rows import describe_bug
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store.cluster import proxies
from scheduler.store.database import Database

logger = logging.getLogger(__name__)

MAX_CONCURRENT_CHECKS = 50
HEALTHY_INTERVAL_SECONDS = 40  # so that a proxy's death is known within a minute
FAILING_INTERVAL_SECONDS = 5


class ProxyChecks:
    def __init__(self, db: Database, config: Config, redis: RedisBackend) -> None:
        self._db, self._config, self._redis = db, config, redis
        self._checked_at: dict[str, float] = {}

    def run_once(self) -> Sleep:
        with self._db.read() as tx:
            pool = proxies.pool(tx, self._config.proxies)
        if not pool:
            return UNTIL_WOKEN
        self._checked_at = {each.id: self._checked_at.get(each.id, -1e9) for each in pool}
        pool.sort(key=lambda proxy: self._checked_at[proxy.id])
        scores = self._redis.health.of_proxies([proxy.id for proxy in pool])
        due = [pair for pair in zip(pool, scores, strict=True) if self._is_due(*pair)]
        with ThreadPoolExecutor(MAX_CONCURRENT_CHECKS, "proxy-check") as threads:
            list(threads.map(lambda pair: self._check(*pair), due[:MAX_CONCURRENT_CHECKS]))
        return None

    def _is_due(self, proxy: Proxy, score: HealthScore) -> bool:
        every = FAILING_INTERVAL_SECONDS if score.fault else HEALTHY_INTERVAL_SECONDS
        return time.monotonic() - self._checked_at[proxy.id] >= every

    def _check(self, proxy: Proxy, score: HealthScore) -> None:
        url = self._config.proxy_check_url
        try:
            fault = check_url(proxy, url) if url else check_response(proxy)
        except Exception as error:
            logger.exception("Could not check the proxy %s", proxy)
            fault = f"it cannot be checked ({describe_bug(error)})"
        self._checked_at[proxy.id] = time.monotonic()
        if fault or url or score.awaits_answer:
            self._redis.health.record(proxy_health(proxy.id, fault))
