"""Calls functions in a child process, which is killed if a call takes too much CPU time or memory.

A thread could not be stopped, and its memory could not be told from the rest. The limits are
checked from outside with psutil, since macOS and Windows lack the resource limits of Linux.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psutil

from crawlplatform.errors import describe

T = TypeVar("T")

MB = 2**20
CHECK_SECONDS = 0.05
MAX_IDLE_BYTES = 200 * MB  # a process that keeps more than this after a call is replaced


class CallFailedError(Exception):
    """The call passed a limit, or raised. The message continues a sentence about the call."""


class ProcessDiedError(CallFailedError):
    """The process ended during the call, which may not have been the call's fault."""


class LimitedProcess:
    """The process starts at the first call. Calls block, and must not overlap."""

    def __init__(self, *, cpu_seconds: float, memory_bytes: int) -> None:
        self._cpu_seconds, self._memory_bytes = cpu_seconds, memory_bytes
        self._child: _Child | None = None

    def call(self, function: Callable[[], T]) -> T:
        """The function and its result must be picklable."""
        try:
            return self._call_once(function)
        except ProcessDiedError:
            return self._call_once(function)

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def _call_once(self, function: Callable[[], T]) -> T:
        done, excess = threading.Event(), list[str]()
        try:
            child = self._child = self._child or _Child()
            arguments = (child, child.cpu_seconds + self._cpu_seconds, done, excess)
            watcher = threading.Thread(target=self._watch, args=arguments, daemon=True)
            watcher.start()
            try:
                result, error = child.ask(function)
            finally:
                done.set()
                watcher.join()
            if excess or child.memory_bytes > MAX_IDLE_BYTES:
                self.stop()
        except (EOFError, OSError, pickle.UnpicklingError, psutil.Error):
            self.stop()
            if excess:
                raise CallFailedError(excess[0]) from None
            raise ProcessDiedError("ended the process that was doing it") from None
        if error:
            raise CallFailedError(f"raised {error}")
        return result  # type: ignore[no-any-return]

    def _watch(
        self, child: "_Child", max_cpu_seconds: float, done: threading.Event, excess: list[str]
    ) -> None:
        with suppress(psutil.Error):
            while not (excess or done.wait(CHECK_SECONDS)):
                if child.cpu_seconds > max_cpu_seconds:
                    excess.append(f"takes over {self._cpu_seconds:g} s of CPU time")
                elif child.memory_bytes > self._memory_bytes:
                    excess.append(f"takes over {self._memory_bytes // MB}MB of memory")
            if excess:
                child.process.kill()


class _Child:
    def __init__(self) -> None:
        # The path finds this same package, which may be an egg's. With a fixed seed, a result may
        # hold a hash that is compared with one from an earlier process.
        path = os.pathsep.join(each for each in sys.path if isinstance(each, str))  # as imports do
        env = os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": "0"}
        pipes: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._pipes = pipes
        # On Windows, a virtual environment's python.exe only starts the real one.
        self.process = psutil.Process(pickle.load(self._pipes.stdout))

    @property
    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    @property
    def memory_bytes(self) -> int:
        return self.process.memory_info().rss

    def ask(self, function: Callable[[], object]) -> Any:
        _send(function, self._pipes.stdin)
        return pickle.load(self._pipes.stdout)

    def close(self) -> None:
        with suppress(psutil.Error):
            self.process.kill()
        with suppress(OSError), self._pipes:  # closes the pipes, and waits for the process
            pass


def serve() -> None:
    """The child's main function. It returns when the parent closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # after Ctrl-C, the parent finishes its pages
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError):
        _send(os.getpid(), replies)
        while True:
            _send(_outcome(pickle.load(sys.stdin.buffer)), replies)


def _outcome(function: Callable[[], object]) -> tuple[object, str]:
    try:
        return function(), ""
    except Exception as error:
        return None, describe(error)


def _send(message: object, pipe: Any) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
