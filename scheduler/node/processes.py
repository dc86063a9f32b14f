"""Finds, measures and kills a process together with everything that it has started.

A process group is not enough: Chromium makes its own, and a child can outlive its parent. So a
tree remembers the descendants that it has seen, and also finds them by a tag in their environment.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

TAG_VARIABLE = "CRAWL_PROCESS_TREE"
REFRESH_SECONDS = 1.0
MIN_RSS_CHANGE = 0.02
POSIX = hasattr(os, "fork")


class ProcessEntry(NamedTuple):
    process: psutil.Process
    parent_id: int
    tag: str


class ProcessTable:
    """A cache of each process's parent and tag as first seen, shared by all the node's trees."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._refreshed_at = -REFRESH_SECONDS
        self._entries: dict[int, ProcessEntry] = {}
        self._children: dict[int, list[psutil.Process]] = {}

    def children(self) -> dict[int, list[psutil.Process]]:
        with self._lock:
            if time.monotonic() - self._refreshed_at >= REFRESH_SECONDS:
                self._refresh()
            return self._children

    def tagged(self, prefix: str) -> list[psutil.Process]:
        with self._lock:
            self._refresh()
            return [each.process for each in self._entries.values() if each.tag.startswith(prefix)]

    def _refresh(self) -> None:
        entries = ((pid, self._entries.get(pid) or _read_entry(pid)) for pid in _pids_to_read())
        self._entries = {pid: each for pid, each in entries if each}
        self._children = defaultdict(list)
        for each in self._entries.values():
            self._children[each.parent_id].append(each.process)
        self._refreshed_at = time.monotonic()


_table = ProcessTable()


class ProcessTree:
    def __init__(self, pid: int, tag: str) -> None:
        self.peak_memory = 0
        self._tag = tag
        self._members = {psutil.Process(pid)}
        self._cpu: dict[psutil.Process, float] = {}
        self._resident = self._proportional = 0

    @property
    def cpu_seconds(self) -> float:
        return sum(self._cpu.values())

    def measure(self) -> int:
        """Sample the tree's CPU time and memory, and return the bytes that it uses now."""
        self._add_descendants()
        resident = 0
        for process in self._members:
            with suppress(psutil.Error):
                times = process.cpu_times()
                self._cpu[process] = times.user + times.system
                resident += process.memory_info().rss
        # Reading PSS makes the kernel walk every page, so do it only when RSS has changed.
        if abs(resident - self._resident) > self._resident * MIN_RSS_CHANGE:
            self._resident, self._proportional = resident, sum(map(_memory, self._members))
        self.peak_memory = max(self.peak_memory, self._proportional)
        return self._proportional

    def kill(self) -> None:
        _kill(lambda: [*self._members, *(_table.tagged if POSIX else _find_tagged)(self._tag)])

    def _add_descendants(self) -> None:
        self._members = {process for process in self._members if process.is_running()}
        children, unvisited = _table.children(), list(self._members)
        while unvisited:
            parent = unvisited.pop()
            fresh = {each for each in children.get(parent.pid, ()) if _started_after(each, parent)}
            fresh -= self._members
            self._members |= fresh
            unvisited += fresh


def _pids_to_read() -> list[int]:
    """On Windows, list only our descendants: each parent lookup there scans every process."""
    if POSIX:
        return psutil.pids()
    return [each.pid for each in psutil.Process().children(recursive=True)]


def _started_after(child: psutil.Process, parent: psutil.Process) -> bool:
    """A process that is older than its parent had another parent, whose pid has been reused."""
    with suppress(psutil.Error):
        return child.create_time() >= parent.create_time()
    return False


def tag_prefix(folder: Path) -> str:
    """Return the start of the tags of a node's processes. A folder has one node at a time."""
    return f"{folder}|"


def kill_tagged(prefix: str) -> int:
    """Kill the processes whose tag has this prefix, and their descendants. Return how many."""
    return _kill(lambda: _find_tagged(prefix))


def _kill(find: Callable[[], Iterable[psutil.Process]]) -> int:
    killed: set[psutil.Process] = set()
    # Repeat until none is left, since a process may fork between being found and being killed.
    while found := _with_descendants(find()) - killed:
        for process in found:
            with suppress(psutil.Error):
                process.kill()  # psutil checks that the pid has not been reused
        killed |= found
    return len(killed)


def _find_tagged(prefix: str) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if _read_tag(process := psutil.Process(pid)).startswith(prefix):
                found.append(process)
    return found


def _read_entry(pid: int) -> ProcessEntry | None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return ProcessEntry(process, process.ppid(), _read_tag(process))
    return None


def _read_tag(process: psutil.Process) -> str:
    with suppress(psutil.Error, OSError):
        return process.environ().get(TAG_VARIABLE, "")
    return ""


def _with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running():
                found |= {process, *process.children(recursive=True)}
    return found


def _memory(process: psutil.Process) -> int:
    """Return PSS where available, since RSS counts a browser's shared pages many times over."""
    with suppress(psutil.Error):
        if psutil.LINUX:
            with suppress(psutil.AccessDenied):
                return int(getattr(process.memory_full_info(), "pss"))  # noqa: B009 - Linux only
        return int(process.memory_info().rss)
    return 0
