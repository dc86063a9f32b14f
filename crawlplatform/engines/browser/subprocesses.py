"""Adds subprocess support to an event loop that lacks it.

Playwright talks to its driver through pipes. On Windows only the proactor loop can do that, and
Twisted runs only on the selector loop. So there, a thread serves each pipe.
"""

import asyncio
import os
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

READ_BYTES = 2**16


def allow_subprocesses(loop: asyncio.AbstractEventLoop) -> None:
    async def start(
        new_protocol: Callable[[], asyncio.SubprocessProtocol], *command: str, **options: Any
    ) -> tuple[asyncio.SubprocessTransport, asyncio.SubprocessProtocol]:
        protocol = new_protocol()
        return ThreadedTransport(loop, protocol, subprocess.Popen(command, **options)), protocol

    if not hasattr(os, "fork"):
        vars(loop)["subprocess_exec"] = start


class ThreadedTransport(asyncio.SubprocessTransport):
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        protocol: asyncio.SubprocessProtocol,
        process: "subprocess.Popen[bytes]",
    ) -> None:
        super().__init__()
        self._loop, self._protocol, self._process = loop, protocol, process
        self._exited = asyncio.Event()
        self._pipes: dict[int, asyncio.BaseTransport] = {}
        if process.stdin:
            self._pipes[0] = InputPipe(process.stdin, lambda: self._pipe_lost(0))
        outputs = {fd: pipe for fd, pipe in ((1, process.stdout), (2, process.stderr)) if pipe}
        self._pipes |= {fd: OutputPipe() for fd in outputs}
        protocol.connection_made(self)
        for fd, pipe in outputs.items():
            _in_thread(self._read, fd, pipe)
        _in_thread(self._await_exit)

    def get_pid(self) -> int:
        return self._process.pid

    def get_returncode(self) -> int | None:
        return self._process.returncode

    def get_pipe_transport(self, fd: int) -> asyncio.BaseTransport | None:
        return self._pipes.get(fd)

    def send_signal(self, signal: int) -> None:
        self._process.send_signal(signal)

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        for pipe in self._pipes.values():
            pipe.close()

    async def _wait(self) -> int | None:
        """asyncio's ``Process.wait`` calls this."""
        await self._exited.wait()
        return self._process.returncode

    def _read(self, fd: int, pipe: IO[bytes]) -> None:
        with pipe, suppress(OSError):
            while data := os.read(pipe.fileno(), READ_BYTES):
                self._call_in_loop(self._protocol.pipe_data_received, fd, data)
        self._pipe_lost(fd)

    def _await_exit(self) -> None:
        self._process.wait()
        self._call_in_loop(self._protocol.process_exited)
        self._call_in_loop(self._exited.set)
        self._call_in_loop(self.close)

    def _pipe_lost(self, fd: int) -> None:
        self._call_in_loop(self._protocol.pipe_connection_lost, fd, None)

    def _call_in_loop(self, call: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(call, *arguments)


class InputPipe(asyncio.WriteTransport):
    def __init__(self, pipe: IO[bytes], closed: Callable[[], None]) -> None:
        super().__init__()
        self._waiting: SimpleQueue[bytes | None] = SimpleQueue()
        self._closing = False
        _in_thread(self._write_all, pipe, closed)

    def write(self, data: Any) -> None:
        if not self._closing:
            self._waiting.put(bytes(data))

    def close(self) -> None:
        self._closing = True
        self._waiting.put(None)

    def is_closing(self) -> bool:
        return self._closing

    def _write_all(self, pipe: IO[bytes], closed: Callable[[], None]) -> None:
        with suppress(OSError), pipe:
            while (data := self._waiting.get()) is not None:
                pipe.write(data)
                pipe.flush()
        self._closing = True
        closed()


class OutputPipe(asyncio.ReadTransport):
    """The transport for a subprocess's output, which a thread reads.

    The transport cannot be paused. asyncio's ``StreamReader`` learns that when the inherited
    ``pause_reading`` raises ``NotImplementedError``, and then buffers all of the output.
    """

    def close(self) -> None:
        """The reading thread closes the pipe, once the process has closed its end."""


def _in_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
