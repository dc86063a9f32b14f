"""Uploads an attempt's log to the scheduler as it grows.

The node does this rather than the attempt, because the most useful lines are often the ones that a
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
    """Sends a log in chunks. If the log is over the limit, its middle is left out."""

    def __init__(
        self, file: IO[bytes], send: Callable[[int, bytes], object], *, limit: int = MAX_LOG_BYTES
    ) -> None:
        self._file = file
        self._send = send
        self._tail_size = min(TAIL_BYTES, limit // 2)
        self._head_size = limit - self._tail_size - NOTICE_BYTES
        self._sent = 0
        self._tail_data: bytes | None = None

    def ship(self, *, final: bool = False) -> None:
        """Send what is new. After an error, the next call continues from the same offset."""
        while chunk := self._next_chunk(final):
            self._send(self._sent, chunk)
            self._sent += len(chunk)

    def _next_chunk(self, final: bool) -> bytes:
        if self._sent < self._head_size:
            self._file.seek(self._sent)
            return self._file.read(min(MAX_LOG_CHUNK_BYTES, self._head_size - self._sent))
        if not final:
            return b""
        if self._tail_data is None:
            self._tail_data = self._read_tail()
        start = self._sent - self._head_size
        return self._tail_data[start : start + MAX_LOG_CHUNK_BYTES]

    def _read_tail(self) -> bytes:
        gap = max(0, self._file.seek(0, io.SEEK_END) - self._head_size - self._tail_size)
        self._file.seek(self._head_size + gap)
        notice = f"\n[{show_size(gap)} are left out here; the node has the whole log]\n"
        return (notice.encode() if gap else b"") + self._file.read(self._tail_size)
