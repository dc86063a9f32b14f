"""Decodes a body that is sent with ``Transfer-Encoding: chunked``."""

import re
from collections.abc import Iterator

from crawlplatform.http1 import MalformedReplyError

MAX_LINE_BYTES = 2**16
SIZE_LINE = re.compile(rb"[ \t]*([0-9A-Fa-f]+)[ \t]*(?:;|\r?$)")
NO_SIZE = "a chunk of its body does not start with a size"
WRONG_SIZE = "a chunk of its body is not of the size that it states"


class ChunkReader:
    """Lines may end with a bare LF, and sizes may be padded. Trailers are skipped."""

    def __init__(self) -> None:
        self.has_last_chunk = False
        """The body is whole, although the blank line after it may be missing."""
        self.is_finished = False
        self._line = bytearray()
        self._left = self._trailer_bytes = 0
        self._follows_data = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield the parts of the body that ``data`` holds."""
        position = 0
        while position < len(data) and not self.is_finished:
            if self._left:
                part = data[position : position + self._left]
                position, self._left = position + len(part), self._left - len(part)
                yield part
                continue
            end = data.find(b"\n", position) + 1 or len(data)
            self._line += data[position:end]
            position = end
            if len(self._line) + self._trailer_bytes > MAX_LINE_BYTES:
                raise MalformedReplyError("a line of its chunked body is too long")
            if self._line.endswith(b"\n"):
                self._read_line(self._line)
                self._line.clear()
            elif not (self.has_last_chunk or self._line.isspace()):
                self._check_start(self._line)

    def _check_start(self, line: bytearray) -> None:
        """A body that is not chunked at all may never have a line end."""
        if self._follows_data:
            raise MalformedReplyError(WRONG_SIZE)
        if not SIZE_LINE.match(line):
            raise MalformedReplyError(NO_SIZE)

    def _read_line(self, line: bytearray) -> None:
        if self.has_last_chunk:
            self._trailer_bytes += len(line)
            self.is_finished = line.isspace()
        elif self._follows_data:
            if not line.isspace():
                raise MalformedReplyError(WRONG_SIZE)
            self._follows_data = False
        elif size := SIZE_LINE.match(line):
            self._left = int(size[1], 16)
            self.has_last_chunk, self._follows_data = not self._left, True
        else:
            raise MalformedReplyError(NO_SIZE)
