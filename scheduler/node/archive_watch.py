"""Keeps finding out whether this node can use the cluster's archive."""

import logging
import threading

from crawlplatform.archive.healthcheck import problem_with
from crawlplatform.protocol import ArchiveRef

logger = logging.getLogger(__name__)

UNTRIED = "it has not tried the archive yet"
SECONDS_IF_WELL = 60
SECONDS_IF_NOT = 3


class ArchiveWatch:
    """In a thread of its own, since a lost mount can block for minutes."""

    def __init__(self) -> None:
        self.problem = UNTRIED
        self._archive: ArchiveRef | None = None
        self._changed = threading.Event()

    def point_at(self, archive: ArchiveRef | None) -> None:
        if archive != self._archive or archive is None:
            self._archive, self.problem = archive, UNTRIED if archive else ""
            self._changed.set()

    def run(self) -> None:
        while True:
            self._changed.wait(SECONDS_IF_NOT if self.problem else SECONDS_IF_WELL)
            self._changed.clear()
            if archive := self._archive:
                problem = problem_with(archive.url, archive.mark)
                if problem and problem != self.problem:
                    logger.warning("Taking no jobs that need the archive, because %s", problem)
                self.problem = problem
