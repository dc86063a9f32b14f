"""Downloads the active releases and installs their libraries before a job needs them."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

from crawlplatform.protocol import ReleaseRef
from scheduler.node.activity import Activity
from scheduler.node.eggs import EggCache
from scheduler.node.failures import FailureLog

FETCH_RETRY_SECONDS = 10
INSTALL_RETRY_SECONDS = 60


class ReleasePrefetcher:
    """Works in its own threads, so that a large egg never delays the node's heartbeat."""

    def __init__(
        self,
        eggs: EggCache,
        activity: Activity,
        in_use: Callable[[], list[ReleaseRef]],
        on_fetched: Callable[[], object],
    ) -> None:
        self._eggs, self._in_use, self._on_fetched = eggs, in_use, on_fetched
        self._activity = activity
        self._active: list[ReleaseRef] = []
        self._changed = threading.Event()
        self._install_errors: dict[str, str] = {}
        self._installing: set[str] = set()

    def install_errors(self) -> dict[str, str]:
        """Map each active release whose install has ended to its error, or "" if it worked."""
        known = self._install_errors.copy()
        return {each.id: known[each.id] for each in self._active if each.id in known}

    def set_active(self, active: list[ReleaseRef]) -> None:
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
            if not self.run_once():
                time.sleep(FETCH_RETRY_SECONDS)
                self._changed.set()

    def run_once(self) -> bool:
        """Fetch the active releases and delete unused ones. Return whether all of that worked."""
        errors = []
        for release in (active := self._active):
            with (fetching := FailureLog(f"Cannot fetch the active release of {release.project}")):
                self._eggs.fetch(release)
            errors.append(fetching.last)
        with (pruning := FailureLog("Cannot update the node's list of releases")):
            self._on_fetched()
            self._eggs.prune([*active, *self._in_use()])
        return not (any(errors) or pruning.last)

    def _install(self, release: ReleaseRef) -> None:
        failures = FailureLog(f"Taking no jobs of {release.project}")
        while release in self._active:
            # Jobs wait for the first try. An install that keeps failing must not keep the node.
            with failures, nullcontext() if failures.last else self._activity.working():
                self._eggs.libraries.ensure_installed(release)
                self._install_errors[release.id] = ""
                return
            cause = failures.last.splitlines()[0].rstrip(".")
            self._install_errors[release.id] = f"could not install them. {cause}"
            time.sleep(INSTALL_RETRY_SECONDS)
        self._installing.discard(release.id)
