"""What a replica finds out by itself, and can report even while nothing can be stored."""

import logging
import time

from crawlplatform.archive import healthcheck
from crawlplatform.archive.errors import ArchiveFullError
from crawlplatform.archive.folder import Folder
from crawlplatform.archive.storage import Storage
from crawlplatform.errors import CrawlError
from scheduler.archive import Archive
from scheduler.policy import disks
from scheduler.policy.disks import DiskSpace, FullDisk
from scheduler.store.database import Database
from scheduler.store.disk import DatabaseDisk
from scheduler.store.workloads import Workload

logger = logging.getLogger(__name__)

ARCHIVE_PROBE_SECONDS = 60


class LoopDeadlines:
    """For each loop, the monotonic time by which it must have finished another run."""

    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}

    def extend(self, name: str, seconds: float) -> None:
        self._deadlines[name] = time.monotonic() + seconds

    def stopped(self) -> list[str]:
        now = time.monotonic()
        return sorted(name for name, deadline in self._deadlines.copy().items() if deadline < now)


class ArchiveHealth:
    """The result of the last ``check``. Reading it never waits for a lost network mount."""

    def __init__(self, storage: Storage) -> None:
        self.error: CrawlError | None = None
        self.space: DiskSpace | None = None
        self._storage = storage
        self._probe_at = 0.0

    def check(self) -> None:
        """Measure a folder's free space. Probe the archive once a minute, or while it fails."""
        try:
            if isinstance(self._storage, Folder):
                self.space = DiskSpace(*self._storage.space())
                healthcheck.require_room(self._storage)
            if self.error or time.monotonic() >= self._probe_at:
                healthcheck.probe(self._storage)
                self._probe_at = time.monotonic() + ARCHIVE_PROBE_SECONDS
        except CrawlError as error:
            if self.error is None:
                logger.warning("Jobs that need the archive wait, because %s", error)
            self.error = error
        else:
            self.error = None


class SelfChecks:
    """The loops keep these up to date, and /health and `crawlctl doctor` read them."""

    def __init__(self, db: Database, archive: Archive | None) -> None:
        self.loops = LoopDeadlines()
        self.database_disk = DatabaseDisk(db.for_workload(Workload.LOOPS))
        self.archive = ArchiveHealth(archive.storage) if archive else None

    def full_database(self) -> FullDisk | None:
        disk = self.database_disk
        return disks.full_database(disk.space()) if disk.is_full else None

    def full_archive(self) -> FullDisk | None:
        if self.archive and isinstance(self.archive.error, ArchiveFullError):
            return disks.full_archive(self.archive.space)
        return None
