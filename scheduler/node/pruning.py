"""Deletes the eggs and libraries that a node no longer needs."""

import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path

KEEP_UNUSED_SECONDS = 3600


def prune_unused(folders: Iterable[Path], keep: Collection[Path], scratch: Path) -> None:
    """Each is moved away first, so that nobody finds half of one."""
    for path in folders:
        if path not in keep and time.time() - path.stat().st_mtime > KEEP_UNUSED_SECONDS:
            shutil.rmtree(path.rename(scratch / path.name), ignore_errors=True)
