"""One background loop: when it runs, and when it counts as stopped."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from crawlplatform.errors import CrawlError
from scheduler.services.self_checks import LoopDeadlines

logger = logging.getLogger(__name__)

STOPPED_AFTER_SECONDS = 30


def always() -> bool:
    return True


@dataclass
class Loop:
    """A loop has stopped if its runs hang, keep failing, or are no longer started."""

    name: str
    run_once: Callable[[], None]
    deadlines: LoopDeadlines
    every: float
    """The interval, in seconds."""
    offset: float
    """The seconds from a whole second of the clock to its first run."""
    when: Callable[[], bool] = always
    is_excused: Callable[[], bool] = always
    """Whether a run that is held up is explained by an outage, which is reported as itself."""
    stopped_after: float = STOPPED_AFTER_SECONDS
    lock: "threading.RLock" = field(default_factory=threading.RLock)
    """Loops that share a lock never overlap."""
    is_held_up: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._extend_deadline()

    def __call__(self) -> None:
        try:
            if self.when():
                with self.lock:
                    self.run_once()
        except CrawlError as error:
            if not self.is_held_up:  # once for an outage, not four times a second
                logger.warning("The %s loop is held up: %s", self.name, error)
            self.is_held_up = True
        else:
            self.is_held_up = False
        if not self.is_held_up or self.is_excused():
            self._extend_deadline()

    def _extend_deadline(self) -> None:
        self.deadlines.extend(self.name, self.stopped_after)
