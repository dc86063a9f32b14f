"""Prepares the folder that a project's jobs run in, so that ``open("words.txt")`` works.

The folder is like a checkout that is updated with ``git pull``. It has a copy of the release's data
files, and it keeps what jobs write. A new release replaces no file that a job has made or changed.
"""

import hashlib
import json
import os
import shutil
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from crawlplatform.protocol import ReleaseRef
from scheduler.files import write_private
from scheduler.node.processes import POSIX
from scheduler.policy.eggs import MANIFEST, Manifest

COPIED_FILES = ".release-files.json"
PARTIAL_COPY = ".release-file.partial"


class WorkingFolders:
    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._users: Counter[Path] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def use(self, release: ReleaseRef, egg: Path, log: IO[bytes]) -> Iterator[Path]:
        """Yield an attempt's working folder, which is normally its project's.

        If running attempts need other versions of some data files there, the release gets a folder
        with its own copies of those, and with links to everything else in the project's folder.
        """
        manifest = read_manifest(egg)
        folder = shared = self._parent / release.project
        with self._lock:
            if in_use := self._users[shared] and _outdated(shared, manifest):
                folder = self._parent / f"{release.project}@{release.id}"
                files = manifest.data_files.items()
                own = {k: v for k, v in files if k in in_use or not (shared / k).exists()}
                manifest = manifest.model_copy(update={"data_files": own})
            kept = prepare(folder, egg, manifest)
            if in_use:
                _link_missing(folder, shared, {shared / name for name in in_use})
            self._users[folder] += 1
        try:
            for name in kept:
                note = f"A job has written {folder / name}, so the release's copy is not used.\n"
                log.write(note.encode(errors="backslashreplace"))
            log.flush()
            yield folder
        finally:
            with self._lock, suppress(OSError):
                self._users[folder] -= 1
                if folder != shared and not self._users[folder]:
                    _move_back(folder, shared)


def read_manifest(egg: Path) -> Manifest:
    path = egg / MANIFEST
    return Manifest.model_validate_json(path.read_bytes()) if path.exists() else Manifest()


def prepare(folder: Path, egg: Path, manifest: Manifest) -> list[str]:
    """Bring the folder's data files up to date, and return those that keep a job's changes."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scrapy.cfg").touch()  # or Scrapy would use one from a parent folder
    before, wanted = _copied(folder), manifest.data_files
    for name in _outdated(folder, manifest):
        (folder / name).unlink()
    changed = [name for name in wanted if before.get(name) != wanted[name]]
    for path in filter(Path.is_dir, (folder / name for name in changed)):
        if not any(each.is_file() for each in path.rglob("*")):  # an earlier release's folder
            shutil.rmtree(path)
    present = (name for name in changed if (folder / name).exists())
    kept = [name for name in present if _digest(folder / name) != wanted[name]]
    for name in manifest.folders:
        with suppress(FileExistsError, NotADirectoryError):  # a job has put a file there
            (folder / name).mkdir(parents=True, exist_ok=True)
    for name in wanted:
        if not (folder / name).exists():
            # Renamed into place, since half a copy would pass for a job's change.
            Path(shutil.copy(egg / name, folder / PARTIAL_COPY)).replace(folder / name)
    if before != wanted:
        write_private(folder / COPIED_FILES, json.dumps(wanted))
    return kept


def _outdated(folder: Path, manifest: Manifest) -> set[str]:
    """Return the copied files that a release replaces or removes, and that no job has changed."""
    return {
        name
        for name, digest in _copied(folder).items()
        if digest != manifest.data_files.get(name) and _digest(folder / name) == digest
    }


def _digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _copied(folder: Path) -> dict[str, str]:
    """Return the data files that were copied to the folder, each with its hash."""
    path = folder / COPIED_FILES
    return json.loads(path.read_bytes()) if path.exists() else {}


def _link_missing(folder: Path, shared: Path, left_out: Collection[Path]) -> None:
    for entry in shared.iterdir():
        link = folder / entry.name
        if link.is_dir() and not link.is_symlink() and entry.is_dir():
            _link_missing(link, entry, left_out)
        elif entry not in left_out and entry.name != COPIED_FILES and not os.path.lexists(link):
            if POSIX:
                link.symlink_to(entry)
            elif entry.is_dir():  # Windows lets few accounts make symbolic links
                link.mkdir()
                _link_missing(link, entry, left_out)
            else:
                link.hardlink_to(entry)


def _move_back(folder: Path, shared: Path) -> None:
    """Move the files that jobs have written in a release's own folder to the project's."""
    copied = _copied(folder)
    for path in list(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not path.is_file() or name in (COPIED_FILES, "scrapy.cfg"):
            continue
        if name not in copied or _digest(path) != copied[name]:
            (shared / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(shared / name)
    shutil.rmtree(folder)
