"""The loop that delivers messages from a table, shared by alerts and webhooks."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Generic, TypeVar

from crawlplatform.errors import CrawlError
from scheduler.loops.bad_rows import INTERRUPTIONS, describe_bug
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store.database import Transaction

logger = logging.getLogger(__name__)

M = TypeVar("M")


class OutboxLoop(ABC, Generic[M]):
    """Each destination gets a thread, so that one that never answers holds up only itself."""

    seconds_between_messages = 0

    def __init__(self, leader: Leadership) -> None:
        self._leader = leader
        self._busy: set[str] = set()

    @abstractmethod
    def _has_messages(self, tx: Transaction) -> bool:
        """Return whether any message has yet to be delivered, now or later."""

    @abstractmethod
    def _due(self, tx: Transaction, busy: Collection[str]) -> Iterable[str]:
        """Return the destinations that have a message to send, apart from the busy ones."""

    @abstractmethod
    def _claim(self, tx: Transaction, destination: str) -> M | None:
        """Lease the destination's next message, if one is due."""

    @abstractmethod
    def _send(self, destination: str, message: M) -> str:
        """Return why the message was not accepted, or "" if it was."""

    @abstractmethod
    def _record(self, tx: Transaction, message: M, error: str) -> None:
        """Mark the message as delivered or, if there is an error, plan its next try."""

    def run_once(self) -> Sleep:
        with self._leader.db.read() as tx:
            if not self._has_messages(tx):
                return UNTIL_WOKEN
            due = list(self._due(tx, self._busy.copy()))
        for destination in due:
            self._busy.add(destination)
            threading.Thread(target=self._serve, args=(destination,), daemon=True).start()
        return None

    def _serve(self, destination: str) -> None:
        try:
            while self._deliver_next(destination):
                time.sleep(self.seconds_between_messages)
        except CrawlError as error:
            logger.warning("%s is held up: %s", type(self).__name__, error)
        finally:
            self._busy.discard(destination)

    def _deliver_next(self, destination: str) -> bool:
        with self._leader.write() as tx:
            if not (message := self._claim(tx, destination)):
                return False
        try:
            error = self._send(destination, message)
        except INTERRUPTIONS:
            raise
        except Exception as fault:
            logger.exception("%s could not prepare a message", type(self).__name__)
            error = describe_bug(fault)
        # The outcome is a fact even if another replica leads by now, so this write is not fenced.
        with self._leader.db.write() as tx:
            self._record(tx, message, error)
        return not error
