"""Keeps a loop going when one row makes it raise."""

import logging
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from crawlplatform.errors import UnavailableError
from scheduler.loops.leadership import Leadership
from scheduler.store.cluster.lease import LeadershipLostError
from scheduler.store.database import Transaction, translate_errors

logger = logging.getLogger(__name__)

T = TypeVar("T", bound=Hashable)
Fallback = Callable[[Transaction, T, str], object]

SKIP_SECONDS = 120
# These errors are not the fault of a row. They end the loop's run, and its next run tries again.
INTERRUPTIONS = (LeadershipLostError, UnavailableError)


class RowGuard:
    """Logs the rows that fail and skips them for a while, so that they cannot fill every batch."""

    def __init__(self, leader: Leadership) -> None:
        self._leader = leader
        self._skip_until: dict[Hashable, float] = {}

    def skipped(self) -> set[Hashable]:
        now = time.monotonic()
        self._skip_until = {row: until for row, until in self._skip_until.items() if until > now}
        return set(self._skip_until)

    def skip(self, row: Hashable) -> None:
        self._skip_until[row] = time.monotonic() + SKIP_SECONDS

    @contextmanager
    def isolating(self, row: Hashable) -> Iterator[None]:
        try:
            with translate_errors():  # inside a transaction, an outage is still the driver's error
                yield
        except INTERRUPTIONS:
            raise
        except Exception:
            if row not in self.skipped():
                logger.exception("Could not process %s", row)
                self.skip(row)

    def for_each(
        self, rows: Iterable[T], step: Callable[[T], object], on_failure: Fallback[T] | None = None
    ) -> None:
        """If ``step`` raises, ``on_failure`` gets a transaction in which to record the cause."""
        skipped = self.skipped()
        for row in (row for row in rows if row not in skipped):
            with self.isolating(row):
                try:
                    step(row)
                except Exception as error:
                    if on_failure is None or isinstance(error, INTERRUPTIONS):
                        raise
                    with self._leader.write() as tx:
                        on_failure(tx, row, describe_bug(error))
                    logger.exception("Could not process %s, and recorded it as failed", row)

    def write_each(
        self,
        rows: Iterable[T],
        step: Callable[[Transaction, T], object],
        on_failure: Fallback[T] | None = None,
    ) -> None:
        """Like ``for_each``, with a leader's transaction for each row."""

        def write(row: T) -> None:
            with self._leader.write() as tx:
                step(tx, row)

        self.for_each(rows, write, on_failure)


def describe_bug(error: Exception) -> str:
    """The error's own text is left out, because it may quote a row that holds a secret."""
    return f"{type(error).__name__} in the scheduler, whose log has the traceback"
