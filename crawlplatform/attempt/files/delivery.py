"""Sends the files that an attempt writes to the scheduler, in bundles, while the crawl goes on."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.errors import NotFoundError
from crawlplatform.file_names import safe_name
from crawlplatform.masking import mask_job_secrets
from crawlplatform.protocol import (
    BUNDLE_PART_BYTES,
    MAX_BUNDLE_FILES,
    MAX_FILES,
    BundledFile,
    FileBundle,
    FileProblem,
)

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5


@dataclass
class _Bundle:
    number: int
    start: int
    """Where its content starts in the spool."""
    files: dict[str, BundledFile] = field(default_factory=dict)
    wanted: int | None = None
    """How many of its bytes the scheduler wants, or None until it has been announced."""
    parts_sent: int = 0

    def message(self, *, uploaded: bool = False) -> FileBundle:
        return FileBundle(number=self.number, files=list(self.files.values()), uploaded=uploaded)


class FileDelivery:
    """Any thread may add or flush.

    Each file is copied at once to a temporary file, the spool, because another job may overwrite
    it. An outage of the archive holds up nothing: the bundles wait there for a later flush.
    """

    def __init__(
        self, scheduler: SchedulerClient, folder: Path, limit: int, on_progress: Callable[[], None]
    ) -> None:
        self.room = limit
        """How many more bytes the job may store, as far as this attempt knows."""
        self._scheduler, self._folder, self._on_progress = scheduler, folder, on_progress
        self._spool_size = self._count = 0
        self._open_bundle = _Bundle(number=0, start=0)
        self._unsent: deque[_Bundle] = deque()
        self._retry_at, self._outage = 0.0, ""
        self._spool_lock, self._flush_lock = threading.Lock(), threading.Lock()

    def temporary_file(self) -> IO[bytes]:
        """Open a file that no kill can leave behind. It is not in /tmp, which may be memory."""
        return TemporaryFile(dir=self._folder, prefix=".", buffering=0)

    def add(self, name: str, content: IO[bytes], size: int) -> None:
        """Add a file, whose content is the next ``size`` bytes of a stream."""
        with self._spool_lock:
            start = self._spool_size - self._open_bundle.start
            self._list(name, size, start, self._copy_to_spool(content, size))

    def add_without_content(self, name: str, size: int, problem: FileProblem) -> None:
        with self._spool_lock:
            self._list(name, size, 0, problem)

    def flush(self) -> None:
        """Return once every file that was added is stored, or else the archive has failed."""
        with self._flush_lock:
            with self._spool_lock:
                self._seal_bundle()
                bundles = list(self._unsent)
            # Only during an upgrade: an older scheduler, which lacks these routes, has answered.
            with suppress(NotFoundError):
                for bundle in bundles:
                    self._announce(bundle)
                for bundle in bundles:
                    if time.monotonic() < self._retry_at or not self._upload(bundle):
                        return
                    self._unsent.popleft()

    def close(self, patience: float) -> None:
        """Store the remaining files. Wait for an unavailable archive for ``patience`` seconds."""
        deadline, self._retry_at = time.monotonic() + patience, 0.0
        self.flush()
        while self._unsent and time.monotonic() < deadline:
            time.sleep(RETRY_SECONDS)
            self.flush()
        if self._unsent:
            logger.error("Some of the job's files were not stored, and stay on this node")

    @cached_property
    def _spool(self) -> IO[bytes]:
        return self.temporary_file()

    def _copy_to_spool(self, content: IO[bytes], size: int) -> FileProblem | None:
        if size > self.room or self._count > MAX_FILES:
            return FileProblem.OVER_LIMIT
        try:
            self._spool.seek(self._spool_size)
            left = size
            while left and (piece := content.read(min(left, BUNDLE_PART_BYTES))):
                left -= self._spool.write(piece)
        except OSError as error:
            logger.error("A file could not be copied for the archive: %s", error)
            return FileProblem.UNREADABLE
        if left:  # the file has shrunk, or the disk is full
            return FileProblem.UNREADABLE
        self._spool_size, self.room = self._spool_size + size, self.room - size
        return None

    def _list(self, name: str, size: int, start: int, problem: FileProblem | None) -> None:
        if self._count > MAX_FILES:  # the scheduler has seen that there are too many
            return
        self._count += problem != FileProblem.UNFINISHED  # such a file is added again
        name, files = safe_name(mask_job_secrets(name)), self._open_bundle.files
        files[name] = BundledFile(name=name, size=size, start=start, problem=problem)
        if len(files) == MAX_BUNDLE_FILES:
            self._seal_bundle()

    def _seal_bundle(self) -> None:
        if self._open_bundle.files:
            self._unsent.append(self._open_bundle)
            self._open_bundle = _Bundle(self._open_bundle.number + 1, self._spool_size)

    def _announce(self, bundle: _Bundle) -> None:
        if bundle.wanted is None:
            reply = self._scheduler.send_bundle(bundle.message())
            with self._spool_lock:
                bundle.wanted, self.room = reply.wanted, min(self.room, reply.room)

    def _upload(self, bundle: _Bundle) -> bool:
        """Send the bundle's content. Return False if the archive could not store it."""
        assert bundle.wanted is not None
        for start in range(bundle.parts_sent * BUNDLE_PART_BYTES, bundle.wanted, BUNDLE_PART_BYTES):
            with self._spool_lock:
                self._spool.seek(bundle.start + start)
                part = self._spool.read(min(BUNDLE_PART_BYTES, bundle.wanted - start))
            self._on_progress()
            if outage := self._scheduler.send_bundle_part(bundle.number, bundle.parts_sent, part):
                if outage != self._outage:
                    logger.warning("The job's files cannot be stored now, because %s", outage)
                self._retry_at, self._outage = time.monotonic() + RETRY_SECONDS, outage
                return False
            bundle.parts_sent += 1
        if bundle.wanted:
            self._scheduler.send_bundle(bundle.message(uploaded=True))
        return True
