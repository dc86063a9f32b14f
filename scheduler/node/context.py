"""The settings, scheduler client and caches that the components of a running node share."""

import logging
import shutil
import threading

from crawlplatform.client import Client
from crawlplatform.protocol import SHUTTING_DOWN
from scheduler.files import lock_folder
from scheduler.node.activity import Activity
from scheduler.node.eggs import EggCache
from scheduler.node.options import NodeOptions, node_id, scheduler_order
from scheduler.node.processes import kill_tagged, tag_prefix
from scheduler.node.spawning import Spawner
from scheduler.node.working_folders import WorkingFolders
from scheduler.policy.disks import NODE_DISK_FULL
from scheduler.policy.units import show_size

logger = logging.getLogger(__name__)

SCHEDULER_TIMEOUT_SECONDS = 5


class NodeContext:
    def __init__(self, options: NodeOptions) -> None:
        self.options = options
        self._lock = lock_folder(options.folder, "a node")
        self.id = node_id(options.folder)
        urls = scheduler_order(self.id, options.scheduler_urls)
        self.scheduler = Client(urls, options.token, timeout=SCHEDULER_TIMEOUT_SECONDS)
        self.activity = Activity()
        self.leaving = threading.Event()
        """It takes no more attempts, and may still be finishing some."""
        self.closing = threading.Event()
        """It stops its attempts, and no longer waits for a scheduler that does not answer."""
        # This must precede joining, which tells the scheduler that the last run's attempts ended.
        if orphans := kill_tagged(tag_prefix(options.folder)):
            logger.warning("Killed %d processes that the last run left behind", orphans)
        self.spawner = Spawner(self.tag(".server"))
        self.eggs = EggCache(
            options.folder / "eggs", self.scheduler, self.spawner, self.tag(".eggs")
        )
        self.working_folders = WorkingFolders(options.folder / "work")

    def tag(self, purpose: str) -> str:
        return f"{tag_prefix(self.options.folder)}{purpose}|"

    def problem(self) -> str:
        """Return why the node should be sent no jobs, or "" if it can take them."""
        if self.leaving.is_set():
            return SHUTTING_DOWN
        folder, needed = self.options.folder, self.options.min_free_disk
        try:
            free = shutil.disk_usage(folder).free
        except OSError as error:
            return f"cannot use its folder: {error.strerror}"
        if free < needed:
            return f"{NODE_DISK_FULL}: {show_size(free)} is free, and it needs {show_size(needed)}"
        return ""
