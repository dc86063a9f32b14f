"""Copies a local feed while it is written.

The feed's own file is not read afterwards, because other jobs may append to it or overwrite it.
"""

import io
import logging
from pathlib import Path
from typing import IO, Any, Self

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.extensions import feedexport
from scrapy.settings import BaseSettings

from crawlplatform.attempt.files.delivery import FileDelivery
from crawlplatform.attempt.files.folders import OutputFolders, absolute
from crawlplatform.attempt.files.written import unwatched
from crawlplatform.protocol import FileProblem

logger = logging.getLogger(__name__)

LOCAL_SCHEMES = ("", "file")


def copy_feeds(settings: BaseSettings, folders: OutputFolders, delivery: FileDelivery) -> None:
    """Replace Scrapy's storage for local feeds, unless the project has its own."""

    class FileFeedStorage(CopyingFeedStorage):  # Scrapy's stats include this name
        @classmethod
        def from_crawler(cls, _: Crawler, uri: str, **options: Any) -> Self:
            return cls(uri, folders, delivery, **options)

    local = dict.fromkeys(LOCAL_SCHEMES, FileFeedStorage)
    settings.set("FEED_STORAGES_BASE", settings.getdict("FEED_STORAGES_BASE") | local, "addon")


class CopyingFeedStorage(feedexport.FileFeedStorage):
    def __init__(
        self, uri: str, folders: OutputFolders, delivery: FileDelivery, **options: Any
    ) -> None:
        super().__init__(uri, **options)
        relative = folders.relative(absolute(self.path))
        self._name = folders.own_name(relative) if relative else ""
        self._delivery = delivery

    def open(self, spider: Spider) -> IO[bytes]:
        if not self._name:
            return super().open(spider)
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        with unwatched():
            self._file = _CopiedFile(self.path, self.write_mode, self._delivery)
        # If the process is killed, the job still shows that it wrote this feed, and where.
        self._delivery.add_without_content(self._name, 0, FileProblem.UNFINISHED)
        return io.BufferedWriter(self._file)

    def store(self, file: IO[bytes]) -> None:
        super().store(file)
        if not self._name:
            return
        with self._file.copy as copy:
            if self._file.problem:
                self._delivery.add_without_content(self._name, self._file.size, self._file.problem)
            else:
                copy.seek(0)
                self._delivery.add(self._name, copy, self._file.size)


class _CopiedFile(io.FileIO):
    """A file that repeats each write in ``copy``, which has only what this process wrote."""

    def __init__(self, path: str, mode: str, delivery: FileDelivery) -> None:
        super().__init__(path, mode)
        self.copy = delivery.temporary_file()
        self.size = 0
        self.problem: FileProblem | None = None
        self._delivery = delivery

    def write(self, data: Any) -> int:
        start = self.size if "a" in self.mode else self.tell()  # an exporter may seek back
        written = super().write(data)
        self.size = max(self.size, start + written)
        if self.size > self._delivery.room:
            self.problem = FileProblem.OVER_LIMIT
        if not self.problem:
            self._copy(start, data[:written])
        return written

    def _copy(self, start: int, data: bytes) -> None:
        try:
            self.copy.seek(start)
            while data:
                data = data[self.copy.write(data) :]
        except OSError as error:
            logger.error("A feed could not be copied for the archive: %s", error)
            self.problem = FileProblem.UNREADABLE
