"""Tells whether two attempts on one node have written to the same file at the same time.

Each attempt lists the files that it opens for writing in a journal in the working folder. The
journal's name has its process id and start time, and its modification time is the attempt's end.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

FOLDER = ".crawl-writes"


@dataclass(frozen=True)
class _Journal:
    path: Path
    started_at: float
    ended_at: float | None
    """None while its attempt runs."""


class WriteJournal:
    def __init__(self, working_folder: Path) -> None:
        self._path = working_folder / FOLDER / f"{os.getpid()}-{psutil.Process().create_time()}"

    def add(self, path: Path) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a", encoding="ascii") as file:
            file.write(_line(path))

    def shared(self, opened_at: Mapping[Path, float]) -> set[Path]:
        """Return the paths that were opened here before another attempt that wrote them ended."""
        found = set()
        for other in self._others():
            with suppress(OSError), other.path.open(encoding="ascii", errors="replace") as file:
                lines = set(file)
                found |= {
                    path
                    for path, moment in opened_at.items()
                    if _line(path) in lines and (other.ended_at is None or other.ended_at > moment)
                }
        return found

    def close(self) -> None:
        """Record this attempt's end, and delete the journals that no running attempt needs."""
        now, others = time.time(), list(self._others())
        oldest = min((each.started_at for each in others if each.ended_at is None), default=now)
        with suppress(OSError):
            os.utime(self._path, (now, now))
            for journal in (*others, _Journal(self._path, now, now)):
                if journal.ended_at is not None and journal.ended_at <= oldest:
                    journal.path.unlink(missing_ok=True)

    def _others(self) -> Iterator[_Journal]:
        for path in self._path.parent.glob("*-*"):
            with suppress(OSError, ValueError):
                pid, started_at = path.name.split("-")
                if path != self._path:
                    is_running = _is_running(int(pid), float(started_at))
                    ended_at = None if is_running else path.stat().st_mtime
                    yield _Journal(path, float(started_at), ended_at)


def _line(path: Path) -> str:
    return json.dumps(str(path)) + "\n"


def _is_running(pid: int, since: float) -> bool:
    with suppress(psutil.Error):
        return abs(psutil.Process(pid).create_time() - since) < 2  # its id may have been reused
    return False
