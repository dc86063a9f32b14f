"""Checks regularly whether this node can write to the cluster's archive."""

import threading

from crawlplatform.archive.healthcheck import check_archive
from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import ArchiveRef
from scheduler.node.failures import FailureLog

UNTRIED = "it has not tried the archive yet"
CHECK_SECONDS = 60
RETRY_SECONDS = 3


class ArchiveChecker:
    """Runs in its own thread, because a lost network mount can block for minutes."""

    def __init__(self) -> None:
        self.problem = UNTRIED
        self._archive: ArchiveRef | None = None
        self._changed = threading.Event()
        self._failures = FailureLog("Taking no jobs that need the archive")

    def set_archive(self, archive: ArchiveRef | None) -> None:
        if archive != self._archive or (archive is None and self.problem):
            self._archive, self.problem = archive, UNTRIED if archive else ""
            self._changed.set()

    def run(self) -> None:
        while True:
            self._changed.wait(RETRY_SECONDS if self.problem else CHECK_SECONDS)
            self._changed.clear()
            self.run_once()

    def run_once(self) -> None:
        if archive := self._archive:
            with self._failures:
                if problem := check_archive(archive.url, archive.mark):
                    raise UnavailableError(problem)
            self.problem = self._failures.last
