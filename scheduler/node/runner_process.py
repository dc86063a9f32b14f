"""The node's handle on a process that runs runner.py on an egg: start, stop and exit status."""

import json
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

import psutil

from crawlplatform.protocol import Exit
from scheduler.node.failures import FailureLog
from scheduler.node.processes import POSIX, TAG_VARIABLE, ProcessTree
from scheduler.node.spawning import UNKNOWN_EXIT, Spawner, SpawnRequest
from scheduler.policy.eggs import ENTRY_POINTS, settings_module

FIRST_WINDOWS_FAULT = 0x8000_0000


class RunnerProcess:
    def __init__(
        self,
        spawner: Spawner,
        egg: Path,
        arguments: list[str],
        *,
        project: str,
        tag: str,
        cwd: Path,
        log: IO[bytes],
        libraries: Path | None = None,
        secrets: Mapping[str, str] = {},
    ) -> None:
        variables = {
            "SCRAPY_PROJECT": project,
            "SCRAPY_SETTINGS_MODULE": settings_module((egg / ENTRY_POINTS).read_bytes()),
            TAG_VARIABLE: tag,
        }
        # On Windows terminate() kills at once, so there the runner watches for a stop file.
        self._stop_file = None if POSIX else cwd / f".stop-{uuid4().hex}"
        paths = {"libraries": str(libraries or ""), "stop_file": str(self._stop_file or "")}
        self._setup = json.dumps({**paths, "secrets": dict(secrets)})
        self.ended = threading.Event()
        self._exit_status = (UNKNOWN_EXIT, 0.0)
        self._process = spawner.start(
            SpawnRequest(egg, arguments, variables, cwd, log, bool(libraries))
        )
        self.pid = self._process.pid
        self.tree = ProcessTree(self.pid, tag)
        self._root = psutil.Process(self.pid)

    def start(self, message: str = "") -> None:
        """Send the message on standard input, where ps cannot show it, and wait in a thread."""
        threading.Thread(target=self._send_and_wait, args=(message,), daemon=True).start()

    def ask_to_stop(self) -> None:
        with suppress(psutil.Error, OSError):
            if self._stop_file:
                self._stop_file.touch()
            else:
                self._root.terminate()

    def finish(self) -> Exit:
        """Kill what is left of the process tree, and return how the main process ended."""
        with FailureLog(f"Cannot measure process {self.pid}"):
            self.tree.measure()
        self.tree.kill()
        self.ended.wait()
        if self._stop_file:
            with suppress(OSError):
                self._stop_file.unlink()
        code, reaped_cpu = self._exit_status
        signal_name = _signal_name(code)
        return Exit(
            code=None if signal_name else code,
            signal=signal_name,
            # Both are lower bounds: sampling misses short-lived processes, and wait() misses
            # orphans.
            cpu_seconds=round(max(self.tree.cpu_seconds, reaped_cpu), 2),
            peak_memory=self.tree.peak_memory,
        )

    def _send_and_wait(self, message: str) -> None:
        with suppress(OSError), self._process.stdin as pipe:
            pipe.write(f"{self._setup}\n{message}".encode())
        with FailureLog(f"Cannot read the exit status of process {self.pid}"):
            self._exit_status = self._process.wait()
        self.ended.set()


def _signal_name(code: int) -> str | None:
    """Name the signal or Windows fault that an exit code stands for, if it stands for one."""
    if code >= 0:
        return f"0x{code:X}" if code >= FIRST_WINDOWS_FAULT else None
    try:
        return signal.Signals(-code).name
    except ValueError:
        return f"SIG{-code}"
