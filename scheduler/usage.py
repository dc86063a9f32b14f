"""Measures this machine's use of CPU, memory and disk."""

import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from crawlplatform.protocol import Usage


class UsageMeter:
    """Each reading gives the mean CPU use since the previous reading."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._times = _cpu_times()

    def read(self) -> Usage:
        before, self._times = self._times, _cpu_times()
        total, idle = (now - then for now, then in zip(self._times, before, strict=True))
        memory, disk, free = psutil.virtual_memory(), 0, 0
        with suppress(OSError):
            disk, _, free = shutil.disk_usage(self._folder)
        return Usage(
            cpu_ratio=round(min(1, max(0, 1 - idle / total)), 3) if total > 0 else 0,
            memory=memory.total,
            memory_available=memory.available,
            disk=disk,
            disk_free=free,
        )


def _cpu_times() -> tuple[float, float]:
    """Return total and idle CPU time. psutil's percentage is per thread, and our callers vary."""
    times = psutil.cpu_times()
    return sum(times), times.idle + getattr(times, "iowait", 0)
