"""What the parts of a running node share."""

import logging
import shutil
import threading

from crawlplatform.client import Client
from crawlplatform.protocol import SHUTTING_DOWN
from scheduler.files import occupy
from scheduler.node.eggs import Eggs
from scheduler.node.options import Options, node_id
from scheduler.node.processes import kill_marked, mark_of
from scheduler.node.spawning import Spawner
from scheduler.policy.units import show_size

logger = logging.getLogger(__name__)

SCHEDULER_TIMEOUT_SECONDS = 5
INSTALLING = ".pip"  # marks its processes


class Machine:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._lock = occupy(options.folder, "a node")
        self.id = node_id(options.folder)
        self.scheduler = Client(
            options.scheduler_urls, options.token, timeout=SCHEDULER_TIMEOUT_SECONDS
        )
        self.closing = threading.Event()
        # Before joining, which tells the scheduler that the last run's attempts are gone.
        if orphans := kill_marked(mark_of(options.folder)):
            logger.warning("Killed %d processes that the last run left behind", orphans)
        self.spawner = Spawner(self.mark(".server"))
        self.eggs = Eggs(
            options.folder / "eggs", self.scheduler, self.spawner, self.mark(INSTALLING)
        )

    def mark(self, purpose: str) -> str:
        return f"{mark_of(self.options.folder)}{purpose}|"

    def problem(self) -> str:
        """Why the node should be sent no jobs, if there is a reason."""
        if self.closing.is_set():
            return SHUTTING_DOWN
        folder, least = self.options.folder, self.options.min_free_disk
        try:
            free = shutil.disk_usage(folder).free
        except OSError as error:
            return f"cannot use its folder: {error.strerror}"
        if free < least:
            return f"has a full disk: {show_size(free)} is free, and it needs {show_size(least)}"
        return ""
