import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from crawlplatform.errors import CrawlError


@dataclass
class Recovery:
    """How and when to undo a fault."""

    targets: list
    """No other fault picks these until the recovery has been applied."""
    apply: Callable[[], object] = lambda: None
    after: float = 0
    """Seconds from now."""
    or_when: Callable[[], bool] = lambda: False

    def __post_init__(self):
        self.deadline = time.monotonic() + self.after

    def is_due(self):
        with suppress(CrawlError):
            return time.monotonic() > self.deadline or self.or_when()
        return time.monotonic() > self.deadline
