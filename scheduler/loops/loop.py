"""One background loop: when it runs, when it sleeps, and when it counts as stopped."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from crawlplatform.errors import CrawlError
from scheduler.services.self_checks import LoopDeadlines

logger = logging.getLogger(__name__)

STOPPED_AFTER_SECONDS = 30
# A loop never sleeps for longer, so it also finds work that another program has written.
MAX_SLEEP_SECONDS = 10
UNTIL_WOKEN = math.inf
# An urgent loop rests this many times as long as its last run took, before it runs early again.
REST_FACTOR = 10

Sleep = float | None
"""The seconds for which a loop has no work unless it is woken. None means that it may have some."""


def always() -> bool:
    return True


@dataclass(eq=False)
class Loop:
    """A loop has stopped if its runs hang, keep failing, or are no longer started."""

    name: str
    run_once: Callable[[], Sleep]
    deadlines: LoopDeadlines
    every: float
    """The interval, in seconds, while the loop is awake."""
    offset: float
    """The seconds from a whole second of the clock to its first run."""
    when: Callable[[], bool] = always
    may_sleep: Callable[[], bool] = always
    is_urgent: bool = False
    """When woken, it runs at once and not at the end of its interval."""
    is_excused: Callable[[], bool] = always
    """Whether a run that is held up is explained by an outage, which is reported as itself."""
    stopped_after: float = STOPPED_AFTER_SECONDS
    lock: "threading.RLock" = field(default_factory=threading.RLock)
    """Loops that share a lock never overlap."""
    is_held_up: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._is_woken = False
        self._sleeps_until = self._rests_until = 0.0
        self._extend_deadline()

    def __call__(self) -> None:
        try:
            with self.lock:
                self._run()
        except CrawlError as error:
            if not self.is_held_up:  # once for an outage, not four times a second
                logger.warning("The %s loop is held up: %s", self.name, error)
            self.is_held_up = True
        else:
            self.is_held_up = False
        if not self.is_held_up or self.is_excused():
            self._extend_deadline()

    def wake(self) -> bool:
        """End the loop's sleep, or the one after its present run. False if that is done already."""
        was_woken, self._is_woken = self._is_woken, True
        return not was_woken

    @property
    def seconds_asleep(self) -> float:
        """How much of its sleep is left."""
        return 0 if self._is_woken else max(0, self._sleeps_until - time.monotonic())

    @property
    def should_run_now(self) -> bool:
        return self.is_urgent and self._is_woken and time.monotonic() >= self._rests_until

    def _run(self) -> None:
        # Reset before the run reads anything, so that a change during the run is not missed.
        self._is_woken, self._sleeps_until, began = False, 0, time.monotonic()
        sleep = self.run_once() if self.when() else UNTIL_WOKEN
        if sleep and self.may_sleep():
            # It wakes one interval early, since its runs fall only on multiples of the interval.
            self._sleeps_until = began + min(sleep, MAX_SLEEP_SECONDS) - self.every
        now = time.monotonic()
        self._rests_until = now + REST_FACTOR * (now - began)

    def _extend_deadline(self) -> None:
        self.deadlines.extend(self.name, self.stopped_after)
