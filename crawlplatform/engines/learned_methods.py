"""Remembers, for the whole cluster, which fetch method each domain needs."""

import logging
import secrets
import time

from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.rules.fetch_methods import FetchMethod, LearnedMethod, learned_method_key

logger = logging.getLogger(__name__)

KEEP_SECONDS = 30 * 86400
PROBE_EVERY_SECONDS = 3600
LOCAL_COPY_SECONDS = 10
MAX_LOCAL_COPIES = 10_000


class LearnedMethods:
    def __init__(self, backend: AsyncBackend) -> None:
        self._call, self._cache = backend.call, backend.cache
        self._copies: dict[str, tuple[float, LearnedMethod | None]] = {}

    async def get(self, domain: str) -> LearnedMethod | None:
        expires, learned = self._copies.get(domain, (0, None))
        if time.monotonic() >= expires:
            entry = await self._call(self._cache.get, learned_method_key(domain))
            learned = LearnedMethod.model_validate_json(entry) if entry else None
            self._keep_copy(domain, learned)
        return learned

    async def learn(self, domain: str, method: FetchMethod, reason: str) -> None:
        learned = LearnedMethod(engine=method.engine, tier=method.tier, reason=reason)
        if learned != self._copies.get(domain, (0, None))[1]:
            logger.info("%s is now fetched with %s. The reason: %s.", domain, method, reason)
            self._keep_copy(domain, learned)
            await self.claim_probe(domain)  # so that the first probe is not due at once
            entry = learned.model_dump_json().encode()
            await self._call(self._cache.set, learned_method_key(domain), entry, KEEP_SECONDS)

    async def forget(self, domain: str) -> None:
        logger.info("%s can be fetched with the cheapest method again.", domain)
        self._keep_copy(domain, None)
        await self._call(self._cache.set, learned_method_key(domain), b"", 0)

    async def claim_probe(self, domain: str) -> bool:
        """Return True for one request an hour in the cluster, which tries the cheapest method."""
        holder = secrets.token_hex(4)
        return await self._call(self._cache.lock, f"trial:{domain}", holder, PROBE_EVERY_SECONDS)

    def _keep_copy(self, domain: str, learned: LearnedMethod | None) -> None:
        if len(self._copies) >= MAX_LOCAL_COPIES:
            self._copies.clear()
        self._copies[domain] = (time.monotonic() + LOCAL_COPY_SECONDS, learned)
