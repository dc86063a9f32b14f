"""Writes an attempt's responses to the archive. The writer is flushed before any item is stored."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from crawlplatform.archive import index
from crawlplatform.archive.filenames import index_name, part_name, volume_name
from crawlplatform.archive.index import StoredPage
from crawlplatform.archive.records import ArchivedResponse, Location, encode
from crawlplatform.archive.storage import Storage
from crawlplatform.client import persist
from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import MB

logger = logging.getLogger(__name__)

VOLUME_BYTES = 16 * MB
MAX_PARTS = 250
MAX_BUFFER_BYTES = 4 * MB


class ArchiveWriter:
    """Any thread may add or flush. A flush retries through an outage until ``give_up`` is set."""

    def __init__(
        self, storage: Storage, folder: str, attempt: int, give_up: threading.Event
    ) -> None:
        self.attempt = attempt
        self.outage = ""
        self._storage, self._folder, self._give_up = storage, folder, give_up
        self._buffer: deque[ArchivedResponse] = deque()
        self._added_bytes = self._written_bytes = 0
        self._volume = 1
        self._parts: list[bytes] = []
        self._index: list[StoredPage] = []
        self._flush_lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        return self._added_bytes - self._written_bytes > MAX_BUFFER_BYTES

    def add(self, archived: ArchivedResponse) -> None:
        self._added_bytes += _size(archived)
        self._buffer.append(archived)

    def flush(self, *, last: bool = False) -> None:
        """Return once everything that was added before the call is stored."""
        with self._flush_lock:
            responses = [self._buffer.popleft() for _ in range(len(self._buffer))]
            stored = [self._part(number) for number in range(len(self._parts))]
            if responses:
                self._add_part(responses)
            if last or len(self._parts) > MAX_PARTS or sum(map(len, self._parts)) > VOLUME_BYTES:
                self._merge_parts(stored)
            elif responses:
                self._retry(lambda: self._storage.write(self._part(len(stored)), self._parts[-1]))
            self._written_bytes += sum(map(_size, responses))

    def _add_part(self, responses: list[ArchivedResponse]) -> None:
        encoded, offset = list(map(encode, responses)), sum(map(len, self._parts))
        for archived, record in zip(responses, encoded, strict=True):
            if archived.status:
                location = Location(self._volume_path(), offset, len(record))
                self._index.append(StoredPage.of(archived, location))
            offset += len(record)
        self._parts.append(b"".join(encoded))

    def _merge_parts(self, stored: list[str]) -> None:
        if self._parts:
            name = self._volume_path()
            self._retry(lambda: self._storage.write(name, b"".join(self._parts)))
            self._retry(lambda: self._storage.write(index_name(name), index.encode(self._index)))
            self._parts, self._index, self._volume = [], [], self._volume + 1
            try:
                self._storage.delete(stored)
            except UnavailableError as error:  # readers skip them
                logger.warning("Leftover files stay until the job's archive expires: %s", error)

    def _volume_path(self) -> str:
        return f"{self._folder}/{volume_name(self.attempt, self._volume)}"

    def _part(self, number: int) -> str:
        return f"{self._folder}/{part_name(self.attempt, self._volume, number + 1)}"

    def _retry(self, write: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                write()
            except UnavailableError as error:
                if not self.outage:
                    logger.warning("Waiting, because %s", error)
                self.outage = str(error)
                raise
            self.outage = ""

        persist(attempt, self._give_up)


def _size(archived: ArchivedResponse) -> int:
    return len(archived.body) + 1000  # an allowance for the headers
