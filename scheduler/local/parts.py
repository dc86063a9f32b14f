"""The child processes of `crawlctl up`, each started again whenever it dies."""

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

logger = logging.getLogger(__name__)

CRAWLCTL = (sys.executable, "-P", "-m", "scheduler.cli")
PR_SET_PDEATHSIG = 1
SUPERVISED = "CRAWL_SUPERVISED"
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 10.0
SETTLED_SECONDS = 5.0


class Part:
    def __init__(self, role: str, name: str, command: list[str], env: dict[str, str]) -> None:
        self.role = role
        self.name = name
        self.process: subprocess.Popen[bytes] | None = None
        self._command = command
        self._env = {**env, SUPERVISED: name}
        self._needs_tether = role == "redis" and sys.platform == "linux"
        self._pause = FIRST_PAUSE_SECONDS
        self._started_at = self._start_at = 0.0

    def tend(self) -> bool:
        """Start it if it is due, notice if it has died, and return whether anything changed."""
        now = time.monotonic()
        if self.process is None:
            if now >= self._start_at:
                # In its own session, so that Ctrl-C reaches only the parent, which keeps order.
                self.process = subprocess.Popen(
                    self._command,
                    env=self._env,
                    stdin=subprocess.PIPE,
                    start_new_session=True,
                    preexec_fn=_end_with_parent if self._needs_tether else None,
                )
                self._started_at = now
            return self.process is not None
        if (code := self.process.poll()) is None:
            return False
        self.process.communicate()  # closes the pipe
        if now - self._started_at > SETTLED_SECONDS:
            self._pause = FIRST_PAUSE_SECONDS
        logger.warning(
            "%s ended with status %s; it starts again in %gs", self.name, code, self._pause
        )
        self.process, self._start_at = None, now + self._pause
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        return True


def stop_all(parts: Sequence[Part], *, seconds: float, hurry: threading.Event) -> None:
    processes = [part.process for part in parts if part.process]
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
    """For Redis, which cannot be told to watch its input as our own parts do."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def end_with_supervisor() -> None:
    """In a part: stop when `crawlctl up` is gone, even if that was killed outright."""

    def wait_for_end_of_input() -> None:
        with suppress(OSError):
            os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if SUPERVISED in os.environ:
        threading.Thread(target=wait_for_end_of_input, daemon=True).start()
