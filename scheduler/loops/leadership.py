"""Whether this replica leads, and the transactions that only a leader can commit."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from scheduler.store.cluster import lease
from scheduler.store.database import Database, Transaction

logger = logging.getLogger(__name__)


class Leadership:
    def __init__(self, db: Database, port: int = 0) -> None:
        self.db = db
        self.name = f"{socket.gethostname()[:64]}:{port}"
        self.holder = f"{socket.gethostname()[:64]}:{os.getpid()}:{secrets.token_hex(2)}"
        self.epoch: int | None = None

    def run_once(self) -> None:
        """Renew the lease, or take it if it has expired."""
        with self.db.read() as tx:
            current = lease.current(tx)
        epoch = None
        if current is None or current.holder == self.holder:
            with self.db.write() as tx:
                epoch = lease.acquire(tx, self.holder)
        if epoch != self.epoch:
            logger.info("%s", f"Leading, in epoch {epoch}" if epoch else "No longer leading")
        self.epoch = epoch

    def resign(self) -> None:
        """Release the lease, so that the next leader need not wait for it to expire."""
        self.epoch = None
        with self.db.write() as tx:
            lease.release(tx, self.holder)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that commits only if the database says that this replica leads."""
        with self.db.write() as tx:
            lease.require_leader(tx, self.epoch or 0)
            yield tx
