"""Undoes a body's ``Content-Encoding``, and tells whether the compressed data was whole."""

import sys
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

import brotli  # type: ignore[import-untyped]

from crawlplatform.http1 import MalformedReplyError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STEP_BYTES = 2**16
GZIP_MAGIC = b"\x1f\x8b\x08"
GZIP_CHECKSUM, GZIP_EXTRA, GZIP_NAME, GZIP_COMMENT = 2, 4, 8, 16  # flags for a header's fields
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class TooLargeError(Exception):
    """The decompressed body is larger than its limit."""


class Output:
    def __init__(self, max_size: int) -> None:
        self.parts: list[bytes] = []
        self.room = max_size + 1 if max_size else sys.maxsize
        """A decompressor that fills this has passed the limit."""

    def add(self, part: bytes) -> None:
        self.parts.append(part)
        self.room -= len(part)
        if self.room <= 0:
            raise TooLargeError


def codings_in(values: Iterable[bytes]) -> list[str]:
    """Return the names in a reply's Content-Encoding headers, in the order that they apply."""
    names = (name.strip().lower() for value in values for name in value.split(b","))
    return [name.decode("latin-1") for name in names if name]


def decompress(body: bytes, codings: list[str], max_size: int) -> tuple[bytes, bool]:
    """Return the body and whether it is whole. Unknown codings are skipped, as browsers do."""
    is_whole = True
    for coding in reversed(codings):
        if body and coding in DECODERS:
            body, has_ended = _undo(coding, body, max_size)
            is_whole &= has_ended
    return body, is_whole


def _undo(coding: str, body: bytes, max_size: int) -> tuple[bytes, bool]:
    decode = _gunzip if body.startswith(GZIP_MAGIC) else DECODERS[coding]
    output = Output(max_size)
    try:
        has_ended = decode(body, output)
    except (zlib.error, zstd.ZstdError, brotli.error, MalformedReplyError):
        raise MalformedReplyError(f"its body is not valid {coding} data") from None
    return b"".join(output.parts), has_ended


def _gunzip(body: bytes, output: Output) -> bool:
    """Checksums and any bytes after the last member are ignored, as in Scrapy and Chromium."""
    if not body.startswith(GZIP_MAGIC):
        raise MalformedReplyError
    position = 0
    while body.startswith(GZIP_MAGIC, position):
        start = _skip_gzip_header(body, position)
        if (end := _run(zlib.decompressobj(-zlib.MAX_WBITS), body, start, output)) is None:
            return False
        position = end + 8
    return True


def _skip_gzip_header(body: bytes, start: int) -> int:
    flags, position = int.from_bytes(body[start + 3 : start + 4]), start + 10
    if flags & GZIP_EXTRA:
        position += 2 + int.from_bytes(body[position : position + 2], "little")
    for field in (GZIP_NAME, GZIP_COMMENT):
        if flags & field:
            position = body.find(b"\0", position) + 1 or len(body)
    return position + (2 if flags & GZIP_CHECKSUM else 0)


def _inflate(body: bytes, output: Output) -> bool:
    """Some servers leave out the two bytes of the zlib header."""
    has_header = body[0] & 0x8F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0
    start = 2 if has_header else 0
    return _run(zlib.decompressobj(-zlib.MAX_WBITS), body, start, output) is not None


def _unzstd(body: bytes, output: Output) -> bool:
    position = _run(zstd.ZstdDecompressor(), body, 0, output)
    while position is not None and _starts_zstd_frame(body[position : position + 4]):
        position = _run(zstd.ZstdDecompressor(), body, position, output)
    return position is not None


def _starts_zstd_frame(magic: bytes) -> bool:
    return magic == ZSTD_MAGIC or magic[1:] == b"\x2a\x4d\x18"  # the latter is a skippable frame


def _run(decompressor: Any, body: bytes, start: int, output: Output) -> int | None:
    """Decompress one stream, and return where it ends, or None if the body ends first."""
    for position in range(start, len(body), STEP_BYTES):
        step = body[position : position + STEP_BYTES]
        output.add(decompressor.decompress(step, output.room))
        if decompressor.eof:
            return position + len(step) - len(decompressor.unused_data)
    return None


def _unbrotli(body: bytes, output: Output) -> bool:
    def read(length: int) -> tuple[bytes, bool] | None:
        decompressor = brotli.Decompressor()
        try:
            data = decompressor.process(body[:length], output_buffer_limit=output.room)
        except brotli.error:
            return None
        return data, decompressor.is_finished()

    if (result := read(len(body))) is None:
        # The library refuses bytes after the stream, and does not tell where the stream ends.
        refused = bisect_left(range(len(body)), True, key=lambda length: read(length) is None)
        result = read(refused - 1)
        if not (result and all(result)):  # many a first letter of a text is an empty stream
            raise MalformedReplyError
    output.add(result[0])
    return result[1]


DECODERS: dict[str, Callable[[bytes, Output], bool]] = {
    "gzip": _gunzip,
    "x-gzip": _gunzip,
    "deflate": _inflate,
    "br": _unbrotli,
    "zstd": _unzstd,
}
