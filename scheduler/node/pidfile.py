"""node.json, the pid file from which a watchdog can tell offline whether a node is running."""

import time
from contextlib import suppress
from pathlib import Path

import psutil
from pydantic import BaseModel, ValidationError

from scheduler.files import write_private

FILE_NAME = "node.json"
FROZEN_AFTER_SECONDS = 60


class NodeIdentity(BaseModel):
    id: str
    name: str
    pid: int


class PidFile:
    def __init__(self, folder: Path, identity: NodeIdentity) -> None:
        self._path, self._identity, self._is_written = folder / FILE_NAME, identity, False

    def touch(self) -> None:
        with suppress(OSError):  # the disk may be full
            if not (self._is_written and self._path.exists()):
                write_private(self._path, self._identity.model_dump_json())
                self._is_written = True
            self._path.touch()

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def local_nodes(folder: Path) -> list[tuple[NodeIdentity, str]]:
    """List the nodes in a folder or its subfolders, each with its problem ("" if it has none)."""
    found = []
    for path in sorted([*folder.glob(FILE_NAME), *folder.glob(f"*/{FILE_NAME}")]):
        with suppress(OSError, ValidationError):
            identity = NodeIdentity.model_validate_json(path.read_bytes())
            found.append((identity, _problem(identity, path)))
    return found


def _problem(identity: NodeIdentity, path: Path) -> str:
    touched_at = path.stat().st_mtime
    with suppress(psutil.Error):
        process = psutil.Process(identity.pid)
        # A process that started after the last touch has only reused the pid.
        if process.status() != psutil.STATUS_ZOMBIE and process.create_time() < touched_at + 2:
            is_frozen = time.time() - touched_at > FROZEN_AFTER_SECONDS
            return f"Its process, {identity.pid}, is frozen." if is_frozen else ""
    return f"Its process is not running. If it is gone for good, delete {path}."
