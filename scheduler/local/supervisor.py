"""Supervises the child processes of `crawlctl up`, and restarts any that dies."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from crawlplatform.backoff import exponential

logger = logging.getLogger(__name__)

CRAWLCTL = (sys.executable, "-P", "-m", "scheduler.cli")
PR_SET_PDEATHSIG = 1
NAME_VARIABLE = "CRAWL_SUPERVISED"
MAX_PAUSE_SECONDS = 10.0
STABLE_AFTER_SECONDS = 5.0


class SupervisedProcess:
    def __init__(self, role: str, name: str, command: list[str], env: dict[str, str]) -> None:
        self.role = role
        self.name = name
        self.process: subprocess.Popen[bytes] | None = None
        self._command = command
        self._env = {**env, NAME_VARIABLE: name}
        self._needs_death_signal = role == "redis" and sys.platform == "linux"
        self._failures = 0
        self._started_at = self._start_at = 0.0

    def poll(self) -> bool:
        """Start the process if that is due, or notice its death. Return whether either happened."""
        now = time.monotonic()
        if self.process is None:
            if now >= self._start_at:
                # With its own session it gets no Ctrl-C, so the parent can stop things in order.
                self.process = subprocess.Popen(
                    self._command,
                    env=self._env,
                    stdin=subprocess.PIPE,
                    start_new_session=True,
                    preexec_fn=_end_with_parent if self._needs_death_signal else None,
                )
                self._started_at = now
            return self.process is not None
        if (code := self.process.poll()) is None:
            return False
        self.process.communicate()  # closes the pipe
        was_stable = now - self._started_at > STABLE_AFTER_SECONDS
        self._failures = 1 if was_stable else self._failures + 1
        pause = exponential(self._failures, first=1, maximum=MAX_PAUSE_SECONDS)
        logger.warning("%s ended with status %s; it starts again in %gs", self.name, code, pause)
        self.process, self._start_at = None, now + pause
        return True


def stop_all(
    children: Sequence[SupervisedProcess], *, seconds: float, hurry: threading.Event
) -> None:
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + seconds
    while any(each.poll() is None for each in processes) and time.monotonic() < deadline:
        if hurry.wait(0.05):
            break
    for process in processes:
        process.kill()
        process.communicate()


def _end_with_parent() -> None:
    """Have Linux stop Redis when its parent dies, since Redis cannot watch standard input."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def end_with_supervisor() -> None:
    """Make a scheduler or node stop when its `crawlctl up` ends, even by SIGKILL."""

    def wait_for_end_of_input() -> None:
        with suppress(OSError):
            os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if NAME_VARIABLE in os.environ:
        threading.Thread(target=wait_for_end_of_input, daemon=True).start()
