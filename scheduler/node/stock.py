"""Keeps the active releases, and their libraries, ready on a node."""

import logging
import threading
import time
from collections.abc import Callable

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import ReleaseRef
from scheduler.node.machine import Machine

logger = logging.getLogger(__name__)

FETCH_AGAIN_SECONDS = 10
INSTALL_AGAIN_SECONDS = 60


class Stock:
    """In threads of its own, so that a large egg never makes the node look dead."""

    def __init__(
        self,
        machine: Machine,
        in_use: Callable[[], list[ReleaseRef]],
        stocked: Callable[[], object],
    ) -> None:
        self._machine, self._in_use, self._stocked = machine, in_use, stocked
        self._active: list[ReleaseRef] = []
        self._changed = threading.Event()
        self._outcomes: dict[str, str] = {}
        self._installing: set[str] = set()

    def outcomes(self) -> dict[str, str]:
        """By active release, why its libraries could not be installed, or nothing if they are."""
        known = self._outcomes.copy()
        return {each.id: known[each.id] for each in self._active if each.id in known}

    def want(self, active: list[ReleaseRef]) -> None:
        if active != self._active:
            self._active = active
            self._changed.set()
        for release in active:
            if release.requirements and release.id not in self._installing:
                self._installing.add(release.id)
                threading.Thread(target=self._install, args=(release,), daemon=True).start()

    def run(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            try:
                for release in (active := self._active):
                    self._machine.eggs.fetch(release)
                self._machine.eggs.prune([*active, *self._in_use()])
                self._stocked()
            except (CrawlError, OSError) as error:
                logger.warning("Cannot fetch the active releases: %s", error)
                time.sleep(FETCH_AGAIN_SECONDS)
                self._changed.set()

    def _install(self, release: ReleaseRef) -> None:
        while release in self._active:
            try:
                self._machine.eggs.libraries.provide(release)
            except (CrawlError, OSError) as error:
                why = f"failed at them. {str(error).splitlines()[0].rstrip('.')}"
                if why != self._outcomes.get(release.id):
                    logger.warning("Taking no jobs of %s. %s", release.project, error)
                self._outcomes[release.id] = why
                time.sleep(INSTALL_AGAIN_SECONDS)
            else:
                self._outcomes[release.id] = ""
                return
        self._installing.discard(release.id)
