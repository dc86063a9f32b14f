"""An attempt's calls to the scheduler."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from crawlplatform.client import Client, persist
from crawlplatform.errors import CrawlError, UnavailableError
from crawlplatform.protocol import (
    PREFIX,
    Heartbeat,
    HeartbeatReply,
    Launch,
    Report,
    Seeds,
    TaskExchange,
    TaskReply,
    WorkUnit,
    WorkUnits,
)

PATIENCE_SECONDS = 15


class Link:
    """Writes outlast any outage. Once one is refused, the attempt has been replaced for good."""

    def __init__(self, launch: Launch) -> None:
        self.refused = threading.Event()
        self.refusal = ""
        self.before_storing: Callable[[], object] = lambda: None
        """Called before results are sent, so that their pages reach the archive first."""
        self._path = f"{PREFIX}/attempts/{launch.attempt_id}"
        self._writes = Client(launch.urls, launch.token, timeout=PATIENCE_SECONDS)
        # A frozen replica must not use up the silence that an attempt is allowed.
        self._beats = Client(launch.urls, launch.token, timeout=launch.heartbeat_seconds)

    def beat(self, compose: Callable[[], Heartbeat]) -> HeartbeatReply:
        path = f"{self._path}/heartbeat"
        return HeartbeatReply.model_validate(
            self._fenced(lambda: self._beats.call("POST", path, compose()))
        )

    def send_items(self, first: int, lines: Sequence[bytes]) -> None:
        self.before_storing()
        self._fenced(
            lambda: self._writes.send(
                "POST",
                f"{self._path}/items",
                query={"first": first},
                body=b"".join(lines),
                content_type="application/x-ndjson",
            )
        )

    def join_frontier(self) -> int:
        """The generation to work in. The scheduler starts a new one if Redis has lost the last."""
        return int(self._fenced(lambda: self._writes.call("POST", f"{self._path}/frontier")))

    def send_units(self, units: list[WorkUnit]) -> None:
        self.before_storing()
        self._fenced(
            lambda: self._writes.call("POST", f"{self._path}/units", WorkUnits(units=units))
        )

    def keep_seeds(self, seeds: Seeds) -> None:
        self._fenced(lambda: self._writes.call("POST", f"{self._path}/seeds", seeds))

    def recall_seeds(self, after: str) -> Seeds:
        return Seeds(**self._fenced(lambda: self._writes.get(f"{self._path}/seeds", after=after)))

    def exchange_tasks(self, message: TaskExchange) -> TaskReply:
        if message.results:
            self.before_storing()
        path = f"{self._path}/tasks"
        return TaskReply(**self._fenced(lambda: self._writes.call("POST", path, message)))

    def await_tasks(self) -> bool:
        """Return as soon as one is queued, or after a second."""
        return bool(self._fenced(lambda: self._writes.get(f"{self._path}/tasks")))

    def send_screenshot(self, name: str, picture: bytes) -> str:
        """Return its link, which is empty if the cluster has no archive."""
        path = f"{self._path}/screenshots/{name}"
        reply = self._fenced(
            lambda: self._writes.send("PUT", path, body=picture, content_type="image/png")
        )
        return str(reply.json())

    def finish(self, report: Report) -> None:
        self._fenced(lambda: self._writes.call("POST", f"{self._path}/finish", report))

    def _fenced(self, call: Callable[[], object]) -> Any:
        try:
            return persist(call, give_up=self.refused)
        except UnavailableError:
            raise
        except CrawlError as error:
            self.refusal = str(error)
            self.refused.set()
            raise
