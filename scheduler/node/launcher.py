"""Replaces scrapyd's launcher: gives each attempt in scrapyd's queue a slot and a supervisor."""

import logging
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from twisted.internet import defer, reactor
from twisted.python.filepath import FilePath

from crawlplatform.protocol import StopReason
from scheduler.node.attempt_supervisor import AttemptSupervisor
from scheduler.node.context import NodeContext
from scheduler.node.failures import FailureLog
from scheduler.node.processes import POSIX
from scheduler.node.scrapyd_internals import BaseLauncher, JobRecord, NodeConfig, Scrapyd

logger = logging.getLogger(__name__)

INVALID_ON_WINDOWS = re.compile(r'[<>:"|?*]|[ .]$')


@dataclass
class RunningAttempt(JobRecord):
    supervisor: AttemptSupervisor = field(kw_only=True)
    ended: defer.Deferred[None] = field(default_factory=defer.Deferred)


class NodeLauncher(BaseLauncher):
    processes: dict[int, RunningAttempt]

    def __init__(self, config: NodeConfig, scrapyd: Scrapyd, node: NodeContext) -> None:
        super().__init__(scrapyd.app)
        default = (os.cpu_count() or 1) * config.getint("max_proc_per_cpu", 4)
        self.max_proc: int = config.getint("max_proc", 0) or default
        self._node, self._poller = node, scrapyd.poller
        self._logs = FilePath(config.get("logs_dir"))
        self._logs_to_keep = config.getint("jobs_to_keep")

    def startService(self) -> None:
        for slot in range(self.max_proc):
            self._wait_for_attempt(slot)

    def stopService(self) -> defer.Deferred[Any]:
        """Wait until each attempt's exit has been reported. Some may finish their work first."""
        self._node.leaving.set()
        self._stop(each for each in self.processes.values() if not each.supervisor.has_work_to_lose)
        if seconds := self._node.options.drain_seconds:
            cast(Any, reactor).callLater(seconds, self._close)
        else:
            self._close()
        return defer.DeferredList([attempt.ended for attempt in self.processes.values()])

    def _close(self) -> None:
        self._node.closing.set()
        self._stop(self.processes.values())

    def _stop(self, attempts: Iterable[RunningAttempt]) -> None:
        why = f"{self._node.options.name} was shut down, so the job starts again."
        for attempt in attempts:
            attempt.supervisor.stop(StopReason.NODE_STOPPED, why)

    def claimed(self) -> list[AttemptSupervisor]:
        """Return the supervisors of the claimed attempts. Safe to call from any thread."""
        supervisors = [attempt.supervisor for attempt in list(self.processes.values())]
        return [each for each in supervisors if each.release]

    def poll(self) -> Any:
        """Fill the free slots from scrapyd's queue. This never fails, which would stop a timer."""
        return self._poller.poll().addErrback(
            lambda failure: logger.warning("Cannot read scrapyd's queue: %s", failure.value)
        )

    def _wait_for_attempt(self, slot: int) -> None:
        self._poller.next().addCallback(self._fill_slot, slot)

    def _fill_slot(self, message: dict[str, str], slot: int) -> None:
        with FailureLog(f"Cannot start attempt {message.get('_job')}"):
            project, spider, attempt_id = message["_project"], message["_spider"], message["_job"]
            # scrapyd would run the same id twice. The claim would stop that too, but use up a slot.
            is_repeat = any(each.job == attempt_id for each in self.processes.values())
            if not (is_repeat or self._node.leaving.is_set()):
                folder = spider if POSIX else INVALID_ON_WINDOWS.sub("_", spider)
                log = Path(self._logs.descendant([project, folder, f"{attempt_id}.log"]).path)
                supervisor = AttemptSupervisor(self._node, attempt_id, log)
                attempt = RunningAttempt(project, spider, attempt_id, supervisor=supervisor)
                args = (attempt, slot, log.parent)
                threading.Thread(target=self._supervise, args=args, daemon=True).start()
                self.processes[slot] = attempt
        if slot not in self.processes:
            self._wait_for_attempt(slot)

    def _supervise(self, attempt: RunningAttempt, slot: int, logs: Path) -> None:
        with self._node.activity.working():
            attempt.supervisor.run(on_started=lambda pid: setattr(attempt, "pid", pid))
        reactor.callFromThread(self._free_slot, slot, logs)

    def _free_slot(self, slot: int, logs: Path) -> None:
        attempt = self.processes.pop(slot)
        self._wait_for_attempt(slot)
        attempt.ended.callback(None)
        self.poll()  # the next attempt may have arrived while this one's exit was being reported
        # The history is written last, so that a full disk cannot cost the node a slot.
        if attempt.pid is not None:
            attempt.end_time = datetime.now()  # noqa: DTZ005
            self._prune_logs(logs)
            with FailureLog(f"Cannot add attempt {attempt.job} to scrapyd's history"):
                self.finished.add(attempt)

    def _prune_logs(self, logs: Path) -> None:
        """Delete a spider's oldest logs but, unlike scrapyd, never that of a running attempt."""
        running = {attempt.job for attempt in self.processes.values()}
        with suppress(OSError):
            finished = [path for path in logs.glob("*.log") if path.stem not in running]
            finished.sort(key=lambda path: path.stat().st_mtime, reverse=True)
            for path in finished[self._logs_to_keep :]:
                path.unlink()
