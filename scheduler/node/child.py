"""Running the runner on an egg, in a process tree of its own."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from crawlplatform.protocol import Exit
from scheduler.node.processes import MARK, Tree
from scheduler.policy.eggs import ENTRY_POINTS, settings_module

RUNNER = Path(__file__).with_name("runner.py")
# The platform's own variables, which hold its tokens and passwords.
WITHHELD = ("CRAWL_", "SCRAPYD_", "SCRAPY_")


class Child:
    def __init__(
        self, egg: Path, arguments: list[str], *, project: str, mark: str, cwd: Path, log: IO[bytes]
    ) -> None:
        _prepare_working_folder(cwd)
        self.ended = threading.Event()
        self._reaped_cpu = 0.0
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-u", str(RUNNER), str(egg), *arguments],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=_environment(egg, project, mark),
            start_new_session=True,  # so that Ctrl-C at the node's terminal reaches only the node
        )
        self.pid = self._popen.pid
        self.tree = Tree(self.pid, mark)
        self._root = psutil.Process(self.pid)

    def start(self, message: str = "") -> None:
        """Pipe the message in, where neither ps nor a log can see it, and begin to wait."""
        threading.Thread(target=self._feed_and_wait, args=(message,), daemon=True).start()

    def ask_to_stop(self) -> None:
        with suppress(psutil.Error):
            self._root.terminate()

    def finish(self) -> Exit:
        """Kill whatever is left of the tree, and say how the main process ended."""
        self.tree.measure()
        self.tree.kill()
        self.ended.wait()
        code = self._popen.returncode
        return Exit(
            code=code if code >= 0 else None,
            signal=_signal_name(-code) if code < 0 else None,
            # Each is a lower bound: samples miss short lives, and the kernel misses orphans.
            cpu_seconds=round(max(self.tree.cpu_seconds, self._reaped_cpu), 2),
            peak_memory=self.tree.peak_memory,
        )

    def _feed_and_wait(self, message: str) -> None:
        assert self._popen.stdin is not None
        with suppress(OSError), self._popen.stdin as pipe:
            pipe.write(message.encode())
        if hasattr(os, "wait4"):
            _, status, usage = os.wait4(self.pid, 0)
            self._popen.returncode = os.waitstatus_to_exitcode(status)
            self._reaped_cpu = usage.ru_utime + usage.ru_stime
        else:
            self._popen.wait()
        self.ended.set()


def _environment(egg: Path, project: str, mark: str) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(WITHHELD)},
        "SCRAPY_PROJECT": project,
        "SCRAPY_SETTINGS_MODULE": settings_module((egg / ENTRY_POINTS).read_bytes()),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        MARK: mark,
    }


def _prepare_working_folder(folder: Path) -> None:
    """Scrapy takes the nearest scrapy.cfg for the project's. That must not be a stranger's."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scrapy.cfg").touch()


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
