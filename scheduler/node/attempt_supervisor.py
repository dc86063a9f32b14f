"""Supervises one attempt on a node, from claiming it to reporting its exit."""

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
from crawlplatform.errors import ConflictError, CrawlError, UnavailableError, describe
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
from crawlplatform.replies import parse_reply
from scheduler.node.context import NodeContext
from scheduler.node.failures import FailureLog
from scheduler.node.log_masking import ProcessOutput, output_to
from scheduler.node.log_shipping import LogShipper
from scheduler.node.runner_process import RunnerProcess
from scheduler.policy.units import show_size

logger = logging.getLogger(__name__)

SAMPLE_SECONDS = 0.25
STEADY_SAMPLE_EVERY = 4  # while memory use is steady, only every fourth sample is taken
LOG_CUT = "A disk of {} was full while the attempt ran, so its log may be cut or have gaps."


class AttemptSupervisor:
    def __init__(self, node: NodeContext, attempt_id: str, log_path: Path) -> None:
        self.attempt_id = attempt_id
        self.release: ReleaseRef | None = None  # set once the attempt is claimed
        self.has_work_to_lose = False  # another node would have to start its job over
        self._node, self._log_path = node, log_path
        self._token = secrets.token_hex(24)
        self._scheduler = node.scheduler.with_token(self._token)
        self._path = f"{PREFIX}/attempts/{attempt_id}"
        self._stopping = threading.Event()
        self._intervention: tuple[StopReason | None, str] = (None, "")
        self._memory_warning = self._log_warning = ""

    def stop(self, why: StopReason | None = None, detail: str = "") -> None:
        """Ask the process to end. Its tree is killed if it still runs after the grace time."""
        if not self._stopping.is_set():
            self._intervention = (why, detail)
            self._stopping.set()

    def run(self, on_started: Callable[[int], object]) -> None:
        """Claim and run the attempt, and report its exit. This blocks, and never raises.

        If the report keeps failing for any reason but an outage, it is given up so that the slot is
        freed. The scheduler's rescue then ends the attempt.
        """
        node = self._node
        with FailureLog(f"Dropped attempt {self.attempt_id}"):
            request = AttemptClaim(node_id=node.id, node_key=node.options.key, token=self._token)
            reply = self._persist(
                lambda: node.scheduler.call("POST", f"{self._path}/claim", request)
            )
            try:
                report = self._run_process(parse_reply(ClaimReply, reply), on_started)
            except Exception as error:
                is_bug = not isinstance(error, OSError | CrawlError)
                logger.warning(
                    "Cannot start attempt %s: %s", self.attempt_id, error, exc_info=is_bug
                )
                cause = f"{node.options.name} could not start it: {describe(error)}."
                self.stop(StopReason.CANNOT_START, f"{cause} Check that node.")
                report = Exit()
            why, detail = self._intervention
            report = report.model_copy(update={"intervention": why, "detail": detail})
            self._persist(lambda: self._scheduler.call("POST", f"{self._path}/exit", report))

    def _run_process(self, claim: ClaimReply, on_started: Callable[[int], object]) -> Exit:
        self.release = claim.release
        if claim.obstacle:
            self.stop(StopReason.CANNOT_START, f"It cannot start ({claim.obstacle}).")
            return Exit()
        egg = persist(lambda: self._node.eggs.fetch(claim.release), self._stopping)
        libraries, values = self._wait_for_libraries(claim), claim.launch.secrets
        launch = self._complete_launch(claim.launch).model_dump_json()
        self._log_path.parent.mkdir(parents=True, exist_ok=True)
        with (
            output_to(self._log_path, values.values()) as output,
            self._log_path.open("rb") as reader,
            self._node.working_folders.use(claim.release, egg, output.file) as working_folder,
        ):
            runner = RunnerProcess(
                self._node.spawner,
                egg,
                ["crawl"],
                project=claim.launch.project,
                tag=self._node.tag(self.attempt_id),
                cwd=working_folder,
                log=output.file,
                libraries=libraries,
                secrets=values,
            )
            runner.start(launch)
            self.has_work_to_lose = not claim.launch.is_resumable
            # Uploads have their own thread, so that a slow scheduler never delays a kill.
            done, shipper = threading.Event(), LogShipper(reader, self._send_log)
            every = claim.launch.heartbeat_seconds / 2
            uploader = threading.Thread(
                target=self._upload, args=(runner.pid, output, shipper, done, every), daemon=True
            )
            try:
                on_started(runner.pid)
                uploader.start()
                self._monitor(runner, claim, output)
            finally:
                self._check_log(output)
                report = runner.finish()
                done.set()
                uploader.join()
        return report

    def _wait_for_libraries(self, claim: ClaimReply) -> Path | None:
        """Return the release's libraries, sending the attempt's heartbeats while they install."""
        outcome: Future[Path | None] = Future()

        def install() -> None:
            try:
                outcome.set_result(self._node.eggs.libraries.ensure_installed(claim.release))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=install, daemon=True).start()
        failures = FailureLog(f"Cannot send the heartbeat of attempt {self.attempt_id}")
        beat = Heartbeat(progress=0, waiting="Installing its libraries.")
        while wait([outcome], claim.launch.heartbeat_seconds).not_done:
            if self._stopping.is_set():
                raise ConflictError("it was stopped while its libraries were being installed")
            with failures, suppress(UnavailableError):
                self._scheduler.call("POST", f"{self._path}/heartbeat", beat)
        return outcome.result()

    def _complete_launch(self, launch: Launch) -> Launch:
        """Add the attempt's token, and the servers' addresses as this node sees them."""
        urls, first = self._node.scheduler.urls, self._node.options.scheduler_urls[0]
        redis_url = launch.redis_url and at_host(launch.redis_url, urlsplit(first).hostname or "")
        return launch.model_copy(
            update={"urls": urls, "token": self._token, "redis_url": redis_url}
        )

    def _monitor(self, runner: RunnerProcess, claim: ClaimReply, output: ProcessOutput) -> None:
        """Return when the main process has ended, or when it must be killed."""
        deadline, used, countdown = None, 0, 0
        failures = FailureLog(f"Cannot measure attempt {self.attempt_id}")
        while not runner.ended.wait(SAMPLE_SECONDS):
            self._check_log(output)
            if (countdown := countdown - 1) <= 0:
                with failures:
                    before, used = used, runner.tree.measure()
                    countdown = STEADY_SAMPLE_EVERY if used == before else 1
                if not self._check_memory(used, claim):
                    return
            if deadline is None and self._stopping.is_set():
                runner.ask_to_stop()
                deadline = time.monotonic() + claim.launch.grace_seconds
            if deadline is not None and time.monotonic() > deadline:
                return

    def _check_log(self, output: ProcessOutput) -> None:
        """The scheduler writes a warning into the job's log, which the node has no room to do."""
        if output.is_disk_full():
            self._log_warning = LOG_CUT.format(self._node.options.name)

    def _check_memory(self, used: int, claim: ClaimReply) -> bool:
        """Warn about or recycle an attempt over its ceiling. Return False if it must be killed."""
        ceiling = claim.memory_bytes
        if used > 2 * ceiling:
            self._intervention = (
                StopReason.MEMORY,
                f"The attempt used {show_size(used)}, over twice its memory ceiling of "
                f"{show_size(ceiling)}, and was killed. Find what grows, or raise memory.",
            )
            return False
        if used > ceiling and claim.launch.is_resumable:
            over = f"{show_size(used)}, over its memory ceiling of {show_size(ceiling)}"
            self.stop(StopReason.RECYCLED, f"It used {over}, so a fresh one takes over.")
        elif used > ceiling and not self._memory_warning:
            self._memory_warning = (
                f"The attempt uses {show_size(used)}, over its memory ceiling of "
                f"{show_size(ceiling)}. It may finish, but at twice the ceiling it is killed."
            )
        return True

    def _upload(
        self,
        pid: int,
        output: ProcessOutput,
        shipper: LogShipper,
        done: threading.Event,
        every: float,
    ) -> None:
        """Keep sending the pid, any warning and the log, and once more after ``done``.

        That last upload waits out an outage. Any other error must not delay the exit's report.
        """
        attempt, outage = f"attempt {self.attempt_id}", (UnavailableError,)
        process_failures = FailureLog(f"Cannot report the process of {attempt}", reraise=outage)
        log_failures = FailureLog(f"Cannot upload the log of {attempt}", reraise=outage)
        reported, final = None, False

        def upload() -> None:
            nonlocal reported
            warning = f"{self._memory_warning} {self._log_warning}".strip()
            with process_failures:
                if (info := ProcessInfo(pid=pid, warning=warning)) != reported:
                    self._scheduler.call("POST", f"{self._path}/process", info)
                    reported = info
            with log_failures:
                shipper.ship(final=final)

        while not final:
            final = done.is_set()
            with suppress(OSError):  # the disk may be full
                output.flush(final=final)
            with suppress(UnavailableError):  # the node's heartbeat logs an outage
                self._persist(upload) if final else upload()
            done.wait(every)

    def _send_log(self, start: int, data: bytes) -> None:
        self._scheduler.send(
            "POST",
            f"{self._path}/log",
            query={"start": start},
            body=data,
            content_type="text/plain",
        )

    def _persist(self, call: Callable[[], object]) -> object:
        return persist(call, give_up=self._node.closing)
