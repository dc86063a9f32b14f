"""The counts of a job's tasks, and the rules for trying a task again."""

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel

from crawlplatform.backoff import exponential
from crawlplatform.versions import Since
from scheduler.policy.states import State

MAX_TRIES = 3
ISOLATE_AFTER = 2  # crashes


class TaskCounts(BaseModel, frozen=True):
    queued: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    partial: int = 0
    """The tasks that succeeded, but are missing something."""
    not_found: Annotated[int, Since("0.2.0")] = 0
    """The tasks that succeeded with no page, because the site answered 404 or 410."""

    @classmethod
    def after_retries(cls, counts: Sequence["TaskCounts"]) -> "TaskCounts":
        """Combine a job's counts with those of the retries of its unfinished tasks, in order."""
        kept = ("succeeded", "partial", "not_found")
        totals = {name: sum(getattr(each, name) for each in counts) for name in kept}
        return counts[-1].model_copy(update=totals)

    @property
    def open(self) -> int:
        return self.queued + self.running

    @property
    def ended(self) -> int:
        return self.succeeded + self.failed + self.cancelled

    def by_state(self) -> dict[State, int]:
        return {state: getattr(self, state) for state in State}

    def changed(self, **by: int) -> "TaskCounts":
        return self.model_copy(update={name: getattr(self, name) + n for name, n in by.items()})

    def attempts_wanted(self, workers: int, batch_size: int) -> int:
        """Zero while every open task is claimed, since a new attempt would find nothing to do."""
        return min(workers, math.ceil(self.open / batch_size)) if self.queued else 0


def task_retry_delay(failed_tries: int, *, final: bool) -> timedelta | None:
    """How long a task waits for its next try (2 s, then 8 s), or None if it gets no more."""
    if final or failed_tries >= MAX_TRIES:
        return None
    return timedelta(seconds=exponential(2 * failed_tries - 1, first=2, maximum=math.inf))


def after_crash(crashes: int, *, alone: bool) -> tuple[int, bool]:
    """Return a task's new crash count after its process crashed, and whether it loses a try.

    If the process held other tasks too, only the first crash costs a try. After the second, the
    task is run by itself. So a task that kills every process costs each of the others at most one
    try.
    """
    if alone:
        return max(crashes + 1, ISOLATE_AFTER), True
    return crashes + 1, crashes == 0 or crashes >= ISOLATE_AFTER


def url_in_error(error: str) -> str | None:
    """Return the URL that a task's error ends with, if a request's failure was the cause."""
    match = re.search(r" at (https?://\S+)$", error)
    return match[1] if match else None
