"""Starts a runner: from the fork server where that is safe, and otherwise as a new process."""

import json
import logging
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import iter_modules
from typing import IO

import psutil

import crawlplatform
from scheduler.node.processes import POSIX, TAG_VARIABLE

logger = logging.getLogger(__name__)

PYTHON = [sys.executable, "-P", "-u"]
RUNNER = Path(__file__).with_name("runner.py")
FORK_SERVER = Path(__file__).with_name("fork_server.py")
PLATFORM = Path(crawlplatform.__file__)
# Jobs do not inherit the platform's own variables, which hold its tokens and passwords.
WITHHELD_PREFIXES = ("CRAWL_", "SCRAPYD_", "SCRAPY_")
TIMEOUT_SECONDS = 30
UNKNOWN_EXIT = 255


@dataclass(frozen=True)
class SpawnRequest:
    egg: Path
    arguments: list[str]
    variables: dict[str, str]
    cwd: Path
    log: IO[bytes]
    has_libraries: bool  # which the modules preloaded by the fork server would not see

    @property
    def argv(self) -> list[str]:
        return [str(RUNNER), str(self.egg), *self.arguments]

    @cached_property
    def packages(self) -> set[str]:
        """The names of the egg's top-level packages and modules."""
        return {each.name for each in iter_modules([self.egg])}


class FreshProcess:
    def __init__(self, request: SpawnRequest) -> None:
        self._popen = subprocess.Popen(
            [*PYTHON, *request.argv],
            stdin=subprocess.PIPE,
            stdout=request.log,
            stderr=subprocess.STDOUT,
            cwd=request.cwd,
            env=environment(request.variables),
            # Ctrl-C, from a terminal or from NSSM, must reach only the node.
            start_new_session=POSIX,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._popen.stdin is not None
        self.pid, self.stdin = self._popen.pid, self._popen.stdin

    def wait(self) -> tuple[int, float]:
        """Wait, and return the exit code (negative for a signal) and the CPU seconds."""
        if not hasattr(os, "wait4"):
            return self._popen.wait(), 0.0
        _, status, usage = os.wait4(self.pid, 0)
        self._popen.returncode = os.waitstatus_to_exitcode(status)
        return self._popen.returncode, usage.ru_utime + usage.ru_stime


class ForkedProcess:
    def __init__(self, request: SpawnRequest, channel: socket.socket) -> None:
        message = {
            "argv": request.argv,
            "env": environment(request.variables),
            "cwd": str(request.cwd),
            "has_platform": "crawlplatform" in request.packages,
        }
        connection, theirs = socket.socketpair()
        reading, writing = os.pipe()
        self.stdin: IO[bytes] = os.fdopen(writing, "wb")
        with connection:  # the socket stays open until the stream from makefile() is closed
            with theirs, os.fdopen(reading, "rb"):
                socket.send_fds(channel, [b"!"], [theirs.fileno(), reading, request.log.fileno()])
            connection.settimeout(TIMEOUT_SECONDS)
            connection.sendall(json.dumps(message).encode() + b"\n")
            self._reaper = connection.makefile("rb")
            self.pid = int(self._reaper.readline())
            connection.settimeout(None)
        self._process = psutil.Process(self.pid)

    def wait(self) -> tuple[int, float]:
        with self._reaper, suppress(OSError, ValueError):
            code, cpu_seconds = json.loads(self._reaper.read())
            return code, cpu_seconds
        self._process.wait()  # the reaper was killed, so the exit code is lost
        return UNKNOWN_EXIT, 0.0


class Spawner:
    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._lock = threading.Lock()
        self._server: subprocess.Popen[bytes] | None = None
        self._loaded: set[str] = set()

    def start(self, request: SpawnRequest) -> FreshProcess | ForkedProcess:
        # Windows has no fork, and the system libraries of macOS are not safe after one.
        if POSIX and psutil.LINUX and not request.has_libraries:
            with self._lock:
                try:
                    if not self._has_current_server():
                        self._start_server()
                    # An egg's own copy of a library could not replace one that is preloaded.
                    if self._loaded.isdisjoint(request.packages):
                        return ForkedProcess(request, self._channel)
                except (OSError, ValueError, psutil.Error) as error:
                    logger.warning("The fork server failed (%r); using a new process", error)
                    self.close()
        return FreshProcess(request)

    def close(self) -> None:
        if self._server is not None:
            self._server.kill()
            self._server.wait()
            self._channel.close()

    def _has_current_server(self) -> bool:
        """After an upgrade, a runner would mix the old modules that are preloaded with new ones."""
        is_running = self._server is not None and self._server.poll() is None
        return is_running and self._installed_at == PLATFORM.stat().st_ctime_ns

    def _start_server(self) -> None:
        self.close()
        self._installed_at = PLATFORM.stat().st_ctime_ns
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._server = subprocess.Popen(
                [*PYTHON, str(FORK_SERVER), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment({TAG_VARIABLE: self._tag}),
                start_new_session=True,
            )
        self._channel.settimeout(TIMEOUT_SECONDS)
        with self._channel.makefile("rb") as greeting:
            self._loaded = set(json.loads(greeting.readline())) - {"__main__"}


def environment(variables: dict[str, str]) -> dict[str, str]:
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(WITHHELD_PREFIXES)
    }
    return {**inherited, "PYTHONIOENCODING": "utf-8:backslashreplace", **variables}
