"""The node's heartbeat: reports its status to the scheduler, and acts on the reply."""

import logging
import os
import platform
import threading
import time
from collections.abc import Callable

from twisted.application.service import Service

from crawlplatform import __version__
from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import PREFIX, NodeOrders, NodeStatus, ReleaseRef
from crawlplatform.replies import parse_reply
from scheduler.node.archive_check import ArchiveChecker
from scheduler.node.context import NodeContext
from scheduler.node.failures import FailureLog
from scheduler.node.launcher import NodeLauncher
from scheduler.node.pidfile import NodeIdentity, PidFile
from scheduler.node.prefetch import ReleasePrefetcher
from scheduler.usage import UsageMeter

logger = logging.getLogger(__name__)

JOIN_RETRY_SECONDS = 0.2
QUIET_START_SECONDS = 10  # a scheduler that starts together with the node needs a moment


class NodeHeartbeat(Service):
    def __init__(
        self,
        node: NodeContext,
        launcher: NodeLauncher,
        url: Callable[[], str],
        on_fetched: Callable[[], object],
    ) -> None:
        self._node, self._launcher, self._url = node, launcher, url
        self.has_joined = self._has_left = False
        self._report_seconds = 1.0
        self._reporting = threading.Lock()
        self._quiet_until = time.monotonic() + QUIET_START_SECONDS
        self._failures = FailureLog("Cannot report to the scheduler")
        self._archive = ArchiveChecker()
        self._usage = UsageMeter(node.options.folder)
        self._prefetcher = ReleasePrefetcher(
            node.eggs, node.activity, self._releases_in_use, on_fetched
        )
        identity = NodeIdentity(id=node.id, name=node.options.name, pid=os.getpid())
        self._pid_file = PidFile(node.options.folder, identity)

    def startService(self) -> None:
        for loop in (self._run, self._prefetcher.run, self._archive.run):
            threading.Thread(target=loop, daemon=True).start()

    def run_once(self) -> None:
        with self._reporting, self._failures:
            if self._has_left:
                return
            self._pid_file.touch()
            try:
                self._report()
            except UnavailableError:
                if time.monotonic() >= self._quiet_until:
                    raise

    def leave(self) -> None:
        """Take an ephemeral node off the list. No report may follow, or it would join again."""
        if self._node.options.ephemeral:
            with self._reporting, self._failures:
                self._has_left = True
                self._pid_file.remove()
                self._report()

    def _run(self) -> None:
        while True:
            self.run_once()
            pause = (
                self._report_seconds
                if self.has_joined or self._failures.last
                else JOIN_RETRY_SECONDS
            )
            if self._node.leaving.is_set():
                time.sleep(pause)
            else:
                self._node.leaving.wait(pause)  # so that a shutdown is reported at once

    def _report(self) -> None:
        node, claimed = self._node, self._launcher.claimed()
        status = NodeStatus(
            name=node.options.name,
            url=self._url(),
            key=node.options.key,
            joining=not self.has_joined,
            slots=self._launcher.max_proc,
            labels=node.options.labels,
            reserved=node.options.reserved,
            attempts=[each.attempt_id for each in claimed],
            problem=node.problem(),
            archive_problem=self._archive.problem,
            ephemeral=node.options.ephemeral,
            is_last=self._has_left,
            version=__version__,
            python=platform.python_version(),
            usage=self._usage.read(),
            stock=self._prefetcher.install_errors(),
        )
        reply = node.scheduler.call("PUT", f"{PREFIX}/nodes/{node.id}", status)
        orders = parse_reply(NodeOrders, reply)
        if not self.has_joined:
            with node.activity.working():  # its idle time counts from here
                logger.info("Joined as %s, at %s", status.name, status.url)
        self.has_joined, self._report_seconds = True, orders.report_seconds
        for supervisor in claimed:
            if supervisor.attempt_id in orders.stop:
                supervisor.stop()
        self._archive.set_archive(orders.archive)
        self._prefetcher.set_active(orders.releases)

    def _releases_in_use(self) -> list[ReleaseRef]:
        return [each.release for each in self._launcher.claimed() if each.release]
