"""scrapyd's launcher, with every process claimed first and accounted for afterwards."""

import logging
import re
import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from scrapyd import launcher
from scrapyd.utils import get_file_path
from twisted.internet import defer, reactor

from crawlplatform.protocol import StopReason
from scheduler.node.machine import Machine
from scheduler.node.processes import POSIX
from scheduler.node.supervision import Supervision

logger = logging.getLogger(__name__)

UNFIT_FOR_WINDOWS = re.compile(r'[<>:"|?*]|[ .]$')


class Launcher(launcher.Launcher):
    def __init__(self, config: Any, app: Any, machine: Machine) -> None:
        super().__init__(config, app)
        self.supervisions: dict[int, Supervision] = {}
        self._machine = machine
        self._logs = config.get("logs_dir")
        self._logs_to_keep = config.getint("jobs_to_keep")

    def stopService(self) -> defer.Deferred[Any]:
        """Stop every attempt, and wait until each has been reported."""
        self._machine.closing.set()
        why = f"{self._machine.options.name} was shut down, so the job starts again."
        for supervision in self.supervisions.values():
            supervision.stop(StopReason.NODE_STOPPED, why)
        return defer.DeferredList([process.deferred for process in self.processes.values()])

    def _spawn_process(self, message: dict[str, str], slot: int) -> None:
        project, spider, attempt_id = message["_project"], message["_spider"], message["_job"]
        # scrapyd would run the same id twice. The claim would stop that too, but use up a slot.
        seen = any(each.attempt_id == attempt_id for each in self.supervisions.values())
        if seen or self._machine.closing.is_set():
            self._get_message(slot)
            return
        folder = spider if POSIX else UNFIT_FOR_WINDOWS.sub("_", spider)
        log = Path(get_file_path(self._logs, project, folder, f"{attempt_id}.log").path)
        # The record that scrapyd's pages and API list. It is not connected to the process.
        self.processes[slot] = launcher.ScrapyProcessProtocol(project, spider, attempt_id, {}, [])
        self.supervisions[slot] = Supervision(self._machine, attempt_id, log)
        threading.Thread(target=self._supervise, args=(slot, log), daemon=True).start()

    def _supervise(self, slot: int, log: Path) -> None:
        record = self.processes[slot]
        try:
            self.supervisions[slot].run(started=lambda pid: setattr(record, "pid", pid))
        except Exception:
            logger.exception("Lost track of attempt %s", record.job)
        finally:
            reactor.callFromThread(self._vacate, slot, log.parent)

    def _vacate(self, slot: int, logs: Path) -> None:
        record = self.processes.pop(slot)
        del self.supervisions[slot]
        self._get_message(slot)
        record.deferred.callback(None)
        # Last, so that a full disk costs the node its history and never a slot.
        if record.pid is not None:
            record.end_time = datetime.now()  # noqa: DTZ005 - scrapyd's pages expect local time
            self.finished.add(record)
            self._prune(logs)

    def _prune(self, logs: Path) -> None:
        """Unlike scrapyd, never delete the log of an attempt that is running."""
        running = {each.attempt_id for each in self.supervisions.values()}
        with suppress(OSError):
            finished = [path for path in logs.glob("*.log") if path.stem not in running]
            finished.sort(key=lambda path: path.stat().st_mtime, reverse=True)
            for path in finished[self._logs_to_keep :]:
                path.unlink()
