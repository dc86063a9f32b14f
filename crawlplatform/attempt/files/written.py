"""Finds the files that a project's own code writes, as with ``open("report.csv", "w")``.

All of a project's jobs share one working folder, so its listing cannot tell whose a file is.
Python's audit events can, because they report only what this process opens and renames.
"""

import gc
import io
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from crawlplatform.attempt.files.delivery import FileDelivery
from crawlplatform.attempt.files.folders import OutputFolders, absolute
from crawlplatform.attempt.files.journal import WriteJournal
from crawlplatform.masking import MIN_SECRET_LENGTH
from crawlplatform.protocol import MAX_FILES, MB, FileProblem

AUDITED = frozenset({"open", "os.rename"})
WRITING = os.O_WRONLY | os.O_RDWR
BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
LOGIN_FILE = re.compile(
    r"(?<![a-z])(auth|cookie(jar)?|credential|password|secret|session|storage.?state|token)s?"
    r"(?![a-z])|\.(key|pem)$",
    re.IGNORECASE,
)

_is_watched = ContextVar("is_watched", default=True)


@contextmanager
def unwatched() -> Iterator[None]:
    """Hide the block's writes from ``WrittenFiles``, because the caller delivers them itself."""
    token = _is_watched.set(False)
    try:
        yield
    finally:
        _is_watched.reset(token)


@dataclass
class _Write:
    relative: Path
    opened_at: float
    start: int
    """Where this process's content starts. It is not 0 in a file that was only appended to."""
    version_before: tuple[int, int] | None


class WrittenFiles:
    def __init__(self, folders: OutputFolders, delivery: FileDelivery, cache: Path) -> None:
        self._folders, self._delivery, self._cache = folders, delivery, cache
        self._writes: dict[Path, _Write] = {}
        self._journal = WriteJournal(folders.working)
        self._is_watching = True

        # Python calls this for every id(), and takes three times as long to call a bound method.
        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in AUDITED:
                self._audit(event, args)

        sys.addaudithook(audit)

    def deliver(self) -> None:
        """Stop watching, and add each file that has changed and still exists."""
        self._is_watching = False
        if not self._writes:
            return
        _flush_open_files()
        changed = {
            path: write
            for path, write in list(self._writes.items())
            if _version(path) not in (None, write.version_before)
        }
        opened = {path: write.opened_at for path, write in changed.items()}
        shared = self._journal.shared(opened)
        for path, write in changed.items():
            self._add(path, write, is_shared=path in shared)
        for path in self._journal.shared(opened) - shared:  # another job began during the copying
            self._add(path, changed[path], is_shared=True)
        self._journal.close()

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and args[2] & WRITING:
            self._record(args[0], appends=bool(args[2] & os.O_APPEND))
        elif event == "os.rename":
            self._record(args[1], appends=False)

    def _record(self, target: Any, *, appends: bool) -> None:
        if isinstance(target, int) or not (self._is_watching and _is_watched.get()):
            return
        with suppress(OSError, ValueError):  # an exception here would fail the project's own call
            path = absolute(target)
            if write := self._writes.get(path):
                write.start = write.start if appends else 0
            elif len(self._writes) <= MAX_FILES and (relative := self._as_output(path)):
                before = _version(path)
                start = before[0] if appends and before else 0
                self._writes[path] = _Write(relative, time.time(), start, before)
                self._journal.add(path)

    def _as_output(self, path: Path) -> Path | None:
        """Return the file's relative path, unless it is hidden, a cache, or somewhere else."""
        relative = self._folders.relative(path)
        if not (relative and relative.parts) or path.is_relative_to(self._cache):
            return None
        is_hidden = any(part.startswith(".") or part == "__pycache__" for part in relative.parts)
        return None if is_hidden else relative

    def _add(self, path: Path, write: _Write, *, is_shared: bool) -> None:
        name = self._folders.own_name(write.relative)
        try:
            with path.open("rb") as file:
                size = max(0, os.fstat(file.fileno()).st_size - write.start)
                if is_shared:
                    self._delivery.add_without_content(name, size, FileProblem.SHARED)
                elif LOGIN_FILE.search(name) or self._has_secret(file, write.start, size):
                    self._delivery.add_without_content(name, size, FileProblem.PRIVATE)
                else:
                    file.seek(write.start)
                    self._delivery.add(name, file, size)
        except OSError:
            self._delivery.add_without_content(name, 0, FileProblem.UNREADABLE)

    def _has_secret(self, file: IO[bytes], start: int, size: int) -> bool:
        values = self._folders.launch.secrets.values()
        secrets = [value.encode() for value in values if len(value) >= MIN_SECRET_LENGTH]
        if not (secrets and 0 < size <= self._delivery.room):
            return False
        file.seek(start)
        overlap, seen = max(map(len, secrets)), b""
        while piece := file.read(MB):
            seen = seen[-overlap:] + piece
            if any(secret in seen for secret in secrets):
                return True
        return False


def _version(path: Path) -> tuple[int, int] | None:
    """Return the size and modification time of a regular file, or None for anything else."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_size, status.st_mtime_ns
    return None


def _flush_open_files() -> None:
    """Write out the buffers of files that the project has not closed."""
    for file in [each for each in gc.get_objects() if type(each) in BUFFERED_FILES]:
        with suppress(Exception):  # for example, it is closed already
            file.flush()
