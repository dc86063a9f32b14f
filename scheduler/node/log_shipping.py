"""Copies an attempt's log to the scheduler as it grows.

The node does this rather than the attempt, because the lines that matter most are the ones that a
process writes as it dies.
"""

import io
from collections.abc import Callable
from typing import IO

from crawlplatform.protocol import MAX_LOG_BYTES, MAX_LOG_CHUNK_BYTES
from scheduler.policy.units import show_size

TAIL_BYTES = 2**20
NOTICE_BYTES = 200


class LogShipper:
    """Of a log that is over the limit, the beginning and the end are sent."""

    def __init__(
        self, file: IO[bytes], send: Callable[[int, bytes], object], *, limit: int = MAX_LOG_BYTES
    ) -> None:
        self._file = file
        self._send = send
        self._tail = min(TAIL_BYTES, limit // 2)
        self._head = limit - self._tail - NOTICE_BYTES
        self._sent = 0
        self._ending: bytes | None = None

    def ship(self, *, final: bool = False) -> None:
        """After an error, calling this again carries on where it was."""
        while chunk := self._next(final):
            self._send(self._sent, chunk)
            self._sent += len(chunk)

    def _next(self, final: bool) -> bytes:
        if self._sent < self._head:
            self._file.seek(self._sent)
            return self._file.read(min(MAX_LOG_CHUNK_BYTES, self._head - self._sent))
        if not final:
            return b""
        if self._ending is None:
            self._ending = self._read_ending()
        start = self._sent - self._head
        return self._ending[start : start + MAX_LOG_CHUNK_BYTES]

    def _read_ending(self) -> bytes:
        gap = max(0, self._file.seek(0, io.SEEK_END) - self._head - self._tail)
        self._file.seek(self._head + gap)
        notice = f"\n[{show_size(gap)} are left out here; the node has the whole log]\n"
        return (notice.encode() if gap else b"") + self._file.read(self._tail)
