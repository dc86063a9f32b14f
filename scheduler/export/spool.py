"""Keeps an export's batches until its columns are known, so that items are read only once."""

import logging
import marshal
import sys
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any

from crawlplatform.protocol import MB

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

logger = logging.getLogger(__name__)

MEMORY_BYTES = MB
MAX_BYTES = 256 * MB
SIZE_BYTES = 8


class Spool:
    """Plain values, compressed, in a temporary file that has no name.

    If they outgrow the limit or the disk, it drops them all, and the caller must make them again.
    """

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 - see close()

    @property
    def has_all(self) -> bool:
        return not self._file.closed

    def add(self, value: Any) -> None:
        if not self.has_all:
            return
        data = zstd.compress(marshal.dumps(value), 1)
        if self._file.tell() + len(data) > MAX_BYTES:
            self.close()
            return
        try:
            self._file.write(len(data).to_bytes(SIZE_BYTES) + data)
            self._file.flush()
        except OSError as error:
            logger.warning("An export has no temporary file, so it will be slower: %s", error)
            self.close()

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        while size := int.from_bytes(self._file.read(SIZE_BYTES)):
            yield marshal.loads(zstd.decompress(self._file.read(size)))

    def close(self) -> None:
        with suppress(OSError):  # closing writes the buffer, which fails again on a full disk
            self._file.close()
