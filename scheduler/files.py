"""Creates, locks and writes the private folder in which a scheduler or node keeps its state."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from crawlplatform.errors import ConflictError, InvalidError

if TYPE_CHECKING:
    from filelock import BaseFileLock

DATABASE_FILE = "crawl.db"
KEY_FILE = "secret.key"


def make_private_folder(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidError(f"{folder} cannot be used as a folder: {error.strerror}") from None
    return folder.resolve()


def lock_folder(folder: Path, what: str, file: str = "lock") -> "BaseFileLock":
    """Keep other processes out of the folder. Hold on to the result, or the lock is released."""
    from filelock import FileLock, Timeout  # imported late, so that other commands start sooner

    lock = FileLock(folder / file, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ConflictError(f"{what} is already running in {folder}; use another --dir") from None
    return lock


def publish_folder(draft: Path, target: Path) -> None:
    """Rename atomically, so that nobody sees half a folder. An existing target is kept."""
    try:
        draft.rename(target)
    except OSError:
        if not target.is_dir():
            raise


def write_private(path: Path, text: str) -> None:
    """Replace a file atomically with one that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
