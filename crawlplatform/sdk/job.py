"""A job, as the Python client gives it."""

import math
import time
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, Literal, Self

from crawlplatform.backoff import exponential
from crawlplatform.client import api
from crawlplatform.errors import ConflictError
from crawlplatform.sdk import options, rows
from crawlplatform.sdk.calls import Calls
from crawlplatform.sdk.options import Key, Moment
from crawlplatform.sdk.rows import Change, ChangeKind, Row

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]

MAX_POLL_SECONDS = 1.0


class IncompleteDataWarning(UserWarning):
    """The rows may not be all that the site has."""


class JobFailedError(ConflictError):
    """The job has failed or was cancelled, and the message says why."""


class Job:
    """Its attributes are as of the last ``refresh``, ``wait``, ``cancel`` or ``items``."""

    id: str
    project: str
    spider: str
    schedule: str | None
    state: State
    reason: str | None
    message: str
    complete: bool
    item_count: int
    as_of: datetime
    finished_at: datetime | None
    data: dict[str, Any]
    """All that the API says about it, such as its spec, attempts and stats."""

    def __init__(self, calls: Calls, data: dict[str, Any]) -> None:
        self._calls = calls
        self._update(data)

    def __repr__(self) -> str:
        return f"<Job {self.id} of {self.schedule or self.spider}: {self.state}>"

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    def refresh(self) -> Self:
        return self._update(self._calls.get(api("jobs", self.id)))

    def wait(self, timeout: float | None = None, *, check: bool = False) -> Self:
        """Return once the job has ended. With ``check``, raise unless it has succeeded.

        After ``timeout`` seconds this raises TimeoutError, and the job goes on.
        """
        deadline, polls = time.monotonic() + (math.inf if timeout is None else timeout), 0
        while self.is_active and self.refresh().is_active:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"{self._headline()} It has not ended within {timeout:g} s.")
            polls += 1
            time.sleep(min(exponential(polls, first=0.1, maximum=MAX_POLL_SECONDS), left))
        if check and self.state != "succeeded":
            raise JobFailedError(self._headline())
        return self

    def cancel(self) -> Self:
        """Ask the job to stop, unless it has ended. ``wait`` returns once it has stopped."""
        path = api("jobs", self.id, "cancel")
        try:
            return self._update(self._calls.repeat(lambda: self._calls.http.call("POST", path)))
        except ConflictError:
            if self.refresh().is_active:
                raise
            return self

    def items(self) -> Iterator[Row]:
        """Stream the items, with an IncompleteDataWarning unless the job is complete."""
        self.refresh()
        self._warn_unless_complete("Some items may be missing.")
        path = api("jobs", self.id, "items")
        if self.is_active:  # a retry may replace its items, so an offset would mean nothing
            return self._calls.objects(path, {})
        return self._exactly(self.item_count, self._calls.objects(path, {}, by_offset=True))

    def changes(self, kinds: ChangeKind | Sequence[ChangeKind] = ()) -> Iterator[Change]:
        """Stream a row for each field that differs from the previous good job."""
        self.refresh()
        self._warn_unless_complete("No item counts as gone.")
        lines = self._calls.objects(api("jobs", self.id, "changes"), {"change": kinds})
        return chain.from_iterable(map(rows.of_change, lines))

    def history(
        self, key: Key, *, since: Moment | None = None, until: Moment | None = None
    ) -> Iterator[Row]:
        """Stream one item as it was in each good job like this one, oldest first."""
        query = {"key": options.key_values(key), **options.time_range(since, until)}
        return map(rows.of_history, self._calls.objects(api("jobs", self.id, "history"), query))

    def _exactly(self, expected: int, items: Iterator[Row]) -> Iterator[Row]:
        count = 0
        for item in items:
            count += 1
            yield item
        if count != expected:
            raise ConflictError(
                f"job {self.id} had {expected:,} items and {count:,} arrived, since the others "
                "have expired meanwhile; see CRAWL_KEEP_ITEMS"
            )

    def _warn_unless_complete(self, effect: str) -> None:
        if not self.complete:
            warnings.warn(f"{self._headline()} {effect}", IncompleteDataWarning, stacklevel=3)

    def _headline(self) -> str:
        state = {"failed": f"failed ({self.reason})", "cancelled": "was cancelled"}
        state["succeeded"] = "succeeded" if self.complete else "succeeded, but is not complete"
        return f"Job {self.id} {state.get(self.state, f'is {self.state}')}. {self.message}".strip()

    def _update(self, data: dict[str, Any]) -> Self:
        self.data, self.item_count = data, data["items"]
        self.id, self.project, self.spider = data["id"], data["project"], data["spider"]
        self.state, self.reason, self.message = data["state"], data["reason"], data["message"]
        self.schedule, self.complete = data["schedule"], data["complete"]
        self.as_of = datetime.fromisoformat(data["as_of"])
        self.finished_at = data["finished_at"] and datetime.fromisoformat(data["finished_at"])
        return self
