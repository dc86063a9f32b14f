"""Which way each domain has turned out to need, as the whole cluster remembers it."""

import logging
import secrets
import time

from crawlplatform.rules.fetch_methods import FetchMethod, LearnedMethod, learned_method_key
from crawlplatform.throttle.waiting import Lobby

logger = logging.getLogger(__name__)

KEEP_SECONDS = 30 * 86400
TRIAL_EVERY_SECONDS = 3600
TRUST_COPY_SECONDS = 10
MOST_COPIES = 10_000


class Lessons:
    def __init__(self, lobby: Lobby) -> None:
        self._consult, self._ledger = lobby.consult, lobby.commons.ledger
        self._copies: dict[str, tuple[float, LearnedMethod | None]] = {}

    async def recall(self, domain: str) -> LearnedMethod | None:
        until, lesson = self._copies.get(domain, (0, None))
        if time.monotonic() >= until:
            note = await self._consult(self._ledger.cache.get, learned_method_key(domain))
            self._copy(domain, lesson := LearnedMethod.model_validate_json(note) if note else None)
        return lesson

    async def learn(self, domain: str, way: FetchMethod, reason: str) -> None:
        lesson = LearnedMethod(engine=way.engine, tier=way.tier, reason=reason)
        if lesson != self._copies.get(domain, (0, None))[1]:
            logger.info("%s now goes by %s. The reason: %s.", domain, way, reason)
            self._copy(domain, lesson)
            await self.claim_trial(domain)  # so that the first is not due at once
            note = lesson.model_dump_json().encode()
            await self._consult(
                self._ledger.cache.set, learned_method_key(domain), note, KEEP_SECONDS
            )

    async def unlearn(self, domain: str) -> None:
        logger.info("%s can be fetched the cheap way again.", domain)
        self._copy(domain, None)
        await self._consult(self._ledger.cache.set, learned_method_key(domain), b"", 0)

    async def claim_trial(self, domain: str) -> bool:
        """True for one request in the cluster, once in a while."""
        holder = secrets.token_hex(4)
        return await self._consult(
            self._ledger.cache.lock, f"trial:{domain}", holder, TRIAL_EVERY_SECONDS
        )

    def _copy(self, domain: str, lesson: LearnedMethod | None) -> None:
        if len(self._copies) >= MOST_COPIES:
            self._copies.clear()
        self._copies[domain] = (time.monotonic() + TRUST_COPY_SECONDS, lesson)
