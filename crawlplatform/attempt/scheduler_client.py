"""An attempt's calls to the scheduler."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from crawlplatform.client import Client, decode, persist
from crawlplatform.errors import CrawlError, NotFoundError, ServerError, UnavailableError
from crawlplatform.protocol import (
    PREFIX,
    BundleReply,
    FileBundle,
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
from crawlplatform.replies import parse_reply

if TYPE_CHECKING:
    from crawlplatform.repair.findings import Findings

T = TypeVar("T")

TIMEOUT_SECONDS = 15
UPLOAD_TIMEOUT_SECONDS = 60  # longer than the scheduler waits for its archive


class SchedulerClient:
    """Repeats each call through any outage.

    The attempt must stop if the scheduler refuses a call, which means that the attempt was replaced
    or cancelled. It must also stop if a call keeps failing, because its results cannot be stored.
    """

    def __init__(self, launch: Launch) -> None:
        self.stopped = threading.Event()
        self.stop_reason = ""
        self.before_storing: list[Callable[[], object]] = []
        """Called before results are sent, so that their pages and files reach the archive first."""
        self._path = f"{PREFIX}/attempts/{launch.attempt_id}"
        self._client = Client(launch.urls, launch.token, timeout=TIMEOUT_SECONDS)
        # A frozen replica must not delay a heartbeat until the attempt counts as lost.
        self._heartbeats = Client(launch.urls, launch.token, timeout=launch.heartbeat_seconds)

    def send_heartbeat(self, compose: Callable[[], Heartbeat]) -> HeartbeatReply:
        """A ServerError here does not stop the attempt. The caller sends the next heartbeat."""
        path = f"{self._path}/heartbeat"
        return self._call(
            lambda: parse_reply(HeartbeatReply, self._heartbeats.call("POST", path, compose())),
            tolerate=ServerError,
        )

    def send_items(self, first: int, lines: Sequence[bytes]) -> None:
        self._prepare_to_store()
        self._call(
            lambda: self._client.send(
                "POST",
                f"{self._path}/items",
                query={"first": first},
                body=b"".join(lines),
                content_type="application/x-ndjson",
            )
        )

    def join_frontier(self) -> int:
        """Return the frontier's generation. The scheduler starts a new one if Redis lost it."""
        path = f"{self._path}/frontier"
        return self._call(lambda: parse_reply(int, self._client.call("POST", path)))

    def send_units(self, units: list[WorkUnit]) -> None:
        self._prepare_to_store()
        message = WorkUnits(units=units)
        self._call(lambda: self._client.call("POST", f"{self._path}/units", message))

    def store_start_urls(self, seeds: Seeds) -> None:
        self._call(lambda: self._client.call("POST", f"{self._path}/seeds", seeds))

    def stored_start_urls(self, after: str) -> Seeds:
        path = f"{self._path}/seeds"
        return self._call(lambda: parse_reply(Seeds, self._client.get(path, after=after)))

    def exchange_tasks(self, message: TaskExchange) -> TaskReply:
        if message.results:
            self._prepare_to_store()
        path = f"{self._path}/tasks"
        return self._call(lambda: parse_reply(TaskReply, self._client.call("POST", path, message)))

    def await_tasks(self) -> bool:
        """Return True as soon as a task is queued, or False after a second."""
        return bool(self._call(lambda: self._client.get(f"{self._path}/tasks")))

    def send_screenshot(self, name: str, png: bytes) -> str:
        """Return the screenshot's link, which is empty if the cluster has no archive."""
        path, send = f"{self._path}/screenshots/{name}", self._client.send
        return self._call(
            lambda: str(decode(send("PUT", path, body=png, content_type="image/png")))
        )

    def send_bundle(self, bundle: FileBundle) -> BundleReply:
        """This and the next call raise NotFoundError if the scheduler is too old to take files."""
        path = f"{self._path}/files"
        return self._call(
            lambda: parse_reply(BundleReply, self._client.call("POST", path, bundle)),
            tolerate=NotFoundError,
        )

    def send_bundle_part(self, bundle: int, part: int, data: bytes) -> str:
        """Return why the archive could not store the part, or "" if it did."""
        send = partial(
            self._client.send,
            "PUT",
            f"{self._path}/files/{bundle}/{part}",
            body=data,
            content_type="application/octet-stream",
            timeout=UPLOAD_TIMEOUT_SECONDS,
        )
        return self._call(lambda: str(decode(send())), tolerate=NotFoundError)

    def send_findings(self, findings: "Findings") -> None:
        self._call(lambda: self._client.call("PUT", f"{self._path}/repair", findings))

    def finish(self, report: Report) -> None:
        self._call(lambda: self._client.call("POST", f"{self._path}/finish", report))

    def _prepare_to_store(self) -> None:
        for prepare in self.before_storing:
            prepare()

    def _call(self, call: Callable[[], T], tolerate: type[CrawlError] = UnavailableError) -> T:
        try:
            return persist(call, give_up=self.stopped)
        except CrawlError as error:
            if not isinstance(error, (UnavailableError, tolerate)):
                self.stop_reason = str(error)
                self.stopped.set()
            raise
