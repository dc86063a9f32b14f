"""Sends queued jobs to nodes with a free slot, through scrapyd's schedule.json."""

import logging
import threading
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlencode

from crawlplatform.client import Client
from crawlplatform.errors import CrawlError
from scheduler.loops.bad_rows import INTERRUPTIONS, RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store.cluster import nodes
from scheduler.store.jobs import attempts, queue
from scheduler.store.jobs.queue import Assignment
from scheduler.store.tables import Node

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3


class DispatchLoop:
    def __init__(self, leader: Leadership) -> None:
        self._leader, self._guard = leader, RowGuard(leader)

    def run_once(self) -> Sleep:
        with self._leader.db.read() as tx:
            if (ready_at := queue.next_ready_at(tx)) is None:
                return UNTIL_WOKEN
            if ready_at > tx.now:
                return (ready_at - tx.now).total_seconds()
            job_ids = queue.candidates(tx, nodes.capacities(tx), self._guard.skipped())
        if job_ids:
            self._dispatch_all(job_ids)
        return None

    def _dispatch_all(self, job_ids: list[str]) -> None:
        try:
            self._dispatch(job_ids)
        except INTERRUPTIONS:
            raise
        except Exception:  # one bad row undid the batch, so take the jobs one at a time
            self._guard.for_each(
                job_ids, lambda job_id: self._dispatch([job_id]), on_failure=queue.fail_to_start
            )

    def _dispatch(self, job_ids: list[str]) -> None:
        with self._leader.write() as tx:
            assignments = queue.assign(tx, nodes.capacities(tx), job_ids)
            by_id = {node.id: node for node in nodes.list_all(tx)}
        shares = defaultdict(list)
        for assignment in assignments:
            shares[assignment.node_id].append(assignment)
        # Each node gets a thread, so that one that never answers holds up nothing else.
        for node_id, share in shares.items():
            threading.Thread(target=self._send, args=(by_id[node_id], share), daemon=True).start()

    def _send(self, node: Node, share: list[Assignment]) -> None:
        client = Client([node.url], node.key, timeout=TIMEOUT_SECONDS)
        try:
            for assignment in share:
                _schedule(client, assignment)
        except CrawlError as error:
            logger.warning("%s did not take its jobs: %s", node.name, error)
            # If this fails too, the attempts expire unclaimed.
            with suppress(CrawlError), self._leader.write() as tx:
                nodes.suspend(tx, node.id, f"did not take a job: {error}")
                for assignment in share:
                    attempts.withdraw(tx, assignment.attempt_id, node.id)


def _schedule(node: Client, assignment: Assignment) -> None:
    """Arguments and settings stay out of this: the node gets them when it claims the attempt."""
    form = {
        "project": assignment.project,
        "spider": assignment.spider,
        "_version": assignment.release_id,
        "jobid": assignment.attempt_id,
    }
    node.send(
        "POST",
        "/schedule.json",
        body=urlencode(form).encode(),
        content_type="application/x-www-form-urlencoded",
    )
