"""Keeps the libraries that releases require, each set in a folder of its own.

An attempt puts its release's folder on sys.path ahead of the node's packages. The folder never has
a package that the platform runs on, whatever version of it the release asks for.
"""

import hashlib
import json
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from importlib import metadata
from pathlib import Path

from crawlplatform.protocol import ReleaseRef
from scheduler.files import publish_folder
from scheduler.node.installer import Installer
from scheduler.node.pins import (
    for_this_machine,
    is_satisfied,
    platform_pins,
    project_notices,
    replaces_installed,
    to_install,
)
from scheduler.policy.pins import set_aside_notices


class LibraryCache:
    def __init__(self, folder: Path, scratch: Path, tag: str) -> None:
        self._folder, self._scratch, self._tag = folder, scratch, tag
        self._platform = platform_pins()
        self._locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        folder.mkdir(exist_ok=True)

    def resolve(self, release: ReleaseRef, preferred: Sequence[str]) -> ReleaseRef:
        """Install a new release's libraries, and pin the versions that every node must use."""
        if not (self._needs_any(release) or replaces_installed(release.pins, self._platform)):
            pins = []
        elif self._path(release, release.pins).is_dir() and not preferred:
            pins = release.pins
        else:
            pins = self._install(release, preferred=preferred)
        return release.model_copy(update={"pins": pins})

    def ensure_installed(self, release: ReleaseRef) -> Path | None:
        """Return the folder of a release's libraries, or None if the node's packages suffice."""
        if not (release.pins or self._needs_any(release)):
            return None
        with self._locks[path := self._path(release, release.pins)]:
            if not path.is_dir():
                self._install(release, path)
            path.touch()
        return path

    def set_aside(self, release: ReleaseRef, locked: list[str], folder: Path | None) -> list[str]:
        """Return notices of the pins, by the project or its libraries, that are not honoured."""
        notices = project_notices(release.requirements, locked, self._platform)
        found = metadata.distributions(path=[str(folder)] if folder else [])
        for library in sorted(found, key=lambda each: each.name):
            wanted = for_this_machine(library.requires or ())
            who = f"The library {library.name} {library.version}"
            notices += set_aside_notices(who, wanted, self._platform)
        return notices

    def unused(self, wanted: Collection[ReleaseRef]) -> set[Path]:
        return set(self._folder.iterdir()) - {self._path(each, each.pins) for each in wanted}

    def _needs_any(self, release: ReleaseRef) -> bool:
        return not all(map(is_satisfied, to_install(release.requirements, self._platform)))

    def _path(self, release: ReleaseRef, pins: Sequence[str]) -> Path:
        """A project's releases with equal requirements share a folder, until a node upgrade."""
        facts = [release.project, sorted(release.requirements), pins, self._platform, sys.version]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        return self._folder / digest[:24]

    def _install(
        self, release: ReleaseRef, target: Path | None = None, preferred: Sequence[str] = ()
    ) -> list[str]:
        wanted = to_install(release.requirements, self._platform)
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            installer = Installer(work := Path(name), self._platform, f"{self._tag}{work.name}|")
            pins = installer.install(wanted, release.pins, preferred)
            publish_folder(installer.packages, target or self._path(release, pins))
        return pins
