"""Writes a ZIP file as a stream, without holding more than one chunk of it."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any
from zipfile import ZipFile, ZipInfo

Member = tuple[str, int, Iterable[bytes]]  # a name, a size and the content
REGULAR_FILE = 0o100644 << 16


def write_zip(members: Iterable[Member], modified_at: datetime) -> Iterator[bytes]:
    """The members are not compressed, since most are images or documents that already are."""
    output = _Output()
    with ZipFile(output, "w") as archive:
        for name, size, chunks in members:
            info = ZipInfo(name, modified_at.timetuple()[:6])
            info.file_size, info.external_attr = size, REGULAR_FILE
            with archive.open(info, "w") as member:
                for chunk in chunks:
                    member.write(chunk)
                    yield output.take()
    yield output.take()


class _Output(io.RawIOBase):
    """A stream that cannot seek, which makes zipfile write everything in order."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)
