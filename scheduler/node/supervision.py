"""One attempt on a node, from its claim to the report of its exit."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from crawlplatform.addresses import at_host
from crawlplatform.client import persist
from crawlplatform.errors import ConflictError, CrawlError, describe
from crawlplatform.protocol import (
    PREFIX,
    AttemptClaim,
    ClaimReply,
    Exit,
    Heartbeat,
    Launch,
    ProcessInfo,
    ReleaseRef,
    StopReason,
)
from scheduler.node.child import Child
from scheduler.node.log_masking import Output, output_to
from scheduler.node.log_shipping import LogShipper
from scheduler.node.machine import Machine
from scheduler.policy.units import show_size

logger = logging.getLogger(__name__)

SAMPLE_SECONDS = 0.25
SAMPLES_AT_REST = 4  # of which one is taken, while its memory does not move
SHIP_SECONDS = 0.5


class Supervision:
    def __init__(self, machine: Machine, attempt_id: str, log_path: Path) -> None:
        self.attempt_id = attempt_id
        self.release: ReleaseRef | None = None
        """Known once the attempt is claimed."""
        self._machine = machine
        self._log_path = log_path
        self._token = secrets.token_hex(24)
        self._scheduler = machine.scheduler.with_token(self._token)
        self._path = f"{PREFIX}/attempts/{attempt_id}"
        self._stopping = threading.Event()
        self._intervention: tuple[StopReason | None, str] = (None, "")
        self._warning = ""

    def stop(self, why: StopReason | None = None, detail: str = "") -> None:
        """Ask the process to end, and kill its tree if it has not after the grace time."""
        if not self._stopping.is_set():
            self._intervention = (why, detail)
            self._stopping.set()

    def run(self, started: Callable[[int], object]) -> None:
        """Blocks until the scheduler knows how the attempt ended."""
        try:
            grant = self._claim()
            self.release = grant.release
            try:
                ending = self._run_process(grant, started)
            except (OSError, CrawlError) as error:
                cause = f"{self._machine.options.name} could not start it: {describe(error)}."
                self.stop(StopReason.CANNOT_START, f"{cause} See to that node.")
                ending = Exit()
            why, detail = self._intervention
            ending = ending.model_copy(update={"intervention": why, "detail": detail})
            self._persist(lambda: self._scheduler.call("POST", f"{self._path}/exit", ending))
        except CrawlError as error:
            logger.warning("Dropped attempt %s: %s", self.attempt_id, error)

    def _claim(self) -> ClaimReply:
        machine = self._machine
        claim = AttemptClaim(node_id=machine.id, node_key=machine.options.key, token=self._token)
        reply = self._persist(lambda: machine.scheduler.call("POST", f"{self._path}/claim", claim))
        return ClaimReply.model_validate(reply)

    def _run_process(self, grant: ClaimReply, started: Callable[[int], object]) -> Exit:
        if grant.obstacle:
            self.stop(StopReason.CANNOT_START, f"It cannot start ({grant.obstacle}).")
            return Exit()
        egg = persist(lambda: self._machine.eggs.fetch(grant.release), self._stopping)
        libraries, values = self._libraries(grant), grant.launch.secrets
        self._log_path.parent.mkdir(parents=True, exist_ok=True)
        with (
            output_to(self._log_path, values.values()) as output,
            self._log_path.open("rb") as reader,
        ):
            child = Child(
                self._machine.spawner,
                egg,
                ["crawl"],
                project=grant.launch.project,
                mark=self._machine.mark(self.attempt_id),
                cwd=self._machine.options.folder / "work" / grant.launch.project,
                log=output.file,
                libraries=libraries,
                secrets=values,
            )
            child.start(self._completed(grant.launch).model_dump_json())
            started(child.pid)
            # A thread of its own, so that a slow scheduler never delays a kill.
            done, shipper = threading.Event(), LogShipper(reader, self._send_log)
            courier = threading.Thread(
                target=self._inform, args=(child.pid, output, shipper, done), daemon=True
            )
            courier.start()
            try:
                self._watch(child, grant)
            finally:
                ending = child.finish()
                done.set()
                courier.join()
        return ending

    def _libraries(self, grant: ClaimReply) -> Path | None:
        """If they are yet to be installed, the node beats for the attempt meanwhile."""
        outcome: Future[Path | None] = Future()

        def provide() -> None:
            try:
                outcome.set_result(self._machine.eggs.libraries.provide(grant.release))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=provide, daemon=True).start()
        beat = Heartbeat(progress=0, waiting="Installing its libraries.")
        while wait([outcome], grant.launch.heartbeat_seconds).not_done:
            if self._stopping.is_set():
                raise ConflictError("it was stopped while its libraries were being installed")
            with suppress(CrawlError):
                self._scheduler.call("POST", f"{self._path}/heartbeat", beat)
        return outcome.result()

    def _completed(self, launch: Launch) -> Launch:
        """With what only the node knows."""
        urls = self._machine.scheduler.urls
        redis_url = launch.redis_url and at_host(launch.redis_url, urlsplit(urls[0]).hostname or "")
        return launch.model_copy(
            update={"urls": urls, "token": self._token, "redis_url": redis_url}
        )

    def _watch(self, child: Child, grant: ClaimReply) -> None:
        """Return when the main process has ended, or when it is time to kill it."""
        deadline, used, rest = None, 0, 0
        while not child.ended.wait(SAMPLE_SECONDS):
            if (rest := rest - 1) <= 0:
                before, used = used, child.tree.measure()
                rest = SAMPLES_AT_REST if used == before else 1
                if not self._within_memory(used, grant):
                    return
            if deadline is None and self._stopping.is_set():
                child.ask_to_stop()
                deadline = time.monotonic() + grant.launch.grace_seconds
            if deadline is not None and time.monotonic() > deadline:
                return

    def _within_memory(self, used: int, grant: ClaimReply) -> bool:
        ceiling = grant.memory_bytes
        if used > 2 * ceiling:
            self._intervention = (
                StopReason.MEMORY,
                f"The attempt used {show_size(used)}, over twice its memory ceiling of "
                f"{show_size(ceiling)}, and was killed. Find what grows, or raise memory.",
            )
            return False
        if used > ceiling and grant.launch.is_resumable:
            over = f"{show_size(used)}, over its memory ceiling of {show_size(ceiling)}"
            self.stop(StopReason.RECYCLED, f"It used {over}, so a fresh one takes over.")
        elif used > ceiling and not self._warning:
            self._warning = (
                f"The attempt uses {show_size(used)}, over its memory ceiling of "
                f"{show_size(ceiling)}. It may finish, but at twice the ceiling it is killed."
            )
        return True

    def _inform(self, pid: int, output: Output, shipper: LogShipper, done: threading.Event) -> None:
        told = None

        def catch_up(*, final: bool) -> None:
            nonlocal told
            with suppress(OSError):  # the disk may be full
                output.flush(final=final)
            if (news := ProcessInfo(pid=pid, warning=self._warning)) != told:
                self._scheduler.call("POST", f"{self._path}/process", news)
                told = news
            shipper.ship(final=final)

        while not done.is_set():
            with suppress(CrawlError):
                catch_up(final=False)
            done.wait(SHIP_SECONDS)
        with suppress(CrawlError):
            self._persist(lambda: catch_up(final=True))

    def _send_log(self, start: int, data: bytes) -> None:
        self._scheduler.send(
            "POST",
            f"{self._path}/log",
            query={"start": start},
            body=data,
            content_type="text/plain",
        )

    def _persist(self, call: Callable[[], object]) -> object:
        return persist(call, give_up=self._machine.closing)
