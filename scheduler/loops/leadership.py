"""Whether this replica leads, and the transactions that only a leader can commit."""

import logging
import os
import secrets
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from scheduler.policy import catch_up
from scheduler.policy.catch_up import Outage
from scheduler.policy.clock_steps import ClockReading, step_between
from scheduler.policy.units import show_duration
from scheduler.store import batches
from scheduler.store.cluster import lease, replicas
from scheduler.store.database import Database, Transaction
from scheduler.store.disk import DatabaseDisk
from scheduler.store.workloads import Workload

logger = logging.getLogger(__name__)

MAX_OUTAGES = 10
# A clock that jumps this far may be wrong, and would make data look old enough to delete.
SUSPECT_STEP = timedelta(days=1)
SUSPECT_SECONDS = 3600


class Leadership:
    def __init__(self, db: Database, port: int = 0, disk: DatabaseDisk | None = None) -> None:
        self.db = db.for_workload(Workload.LOOPS)
        self.lease_db = db.for_workload(Workload.LEASE)
        self.name = f"{socket.gethostname()[:64]}:{port}"
        self.holder = f"{socket.gethostname()[:64]}:{os.getpid()}:{secrets.token_hex(2)}"
        self.epoch: int | None = None
        self._has_followers = False
        self._disk = disk
        self._had_room_at: datetime | None = None
        self._outages: deque[Outage] = deque(maxlen=MAX_OUTAGES)
        self._last_reading: ClockReading | None = None
        self._trust_clock_at = 0.0

    def leads(self) -> bool:
        return self.epoch is not None

    def may_sleep(self) -> bool:
        """Only this replica's own writes wake its loops, so a leader with followers must poll."""
        return not self._has_followers

    def may_expire_data(self) -> bool:
        return self.leads() and time.monotonic() >= self._trust_clock_at

    def outages(self) -> list[Outage]:
        """Return the latest periods without ticks whose cause this replica has seen."""
        outages = list(self._outages)
        if self._disk and self._disk.refuses_writes and self._had_room_at:
            outages.append(Outage(self._had_room_at, None, catch_up.DISK_FULL))
        return outages

    def run_once(self) -> None:
        """Renew the lease, or take it if it has expired."""
        epoch, has_followers, asked_at = None, False, time.monotonic()
        is_full = self._disk is not None and self._disk.refuses_writes
        if self.leads() or self._is_vacant(asked_at, is_full=is_full):
            with self.lease_db.write() as tx:
                self._note_room(tx, is_full=is_full)
                epoch = lease.acquire(tx, self.holder)
                has_followers = bool(epoch) and replicas.any_other(tx, self.name)
                if (step := self._clock_step(tx, asked_at)) and epoch:
                    lease.record_clock_step(tx, step)
                tx.is_routine = not step
                if is_full and epoch:  # heartbeats may be refused although this write is not
                    lease.record_interruption(tx)
        if epoch != self.epoch:
            logger.info("%s", f"Leading, in epoch {epoch}" if epoch else "No longer leading")
        if (epoch, has_followers) != (self.epoch, self._has_followers):
            self.epoch, self._has_followers = epoch, has_followers
            self.db.announce_change()

    def resign(self) -> None:
        """Release the lease, so that the next leader need not wait for it to expire."""
        self.epoch = None
        with self.lease_db.write() as tx:
            lease.release(tx, self.holder)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that commits only if the database says that this replica leads."""
        with self.db.write() as tx:
            lease.require_leader(tx, self.epoch or 0)
            yield tx

    def write_in_batches(self, step: Callable[[Transaction], object]) -> None:
        """Call ``step``, in a new fenced transaction each time, while it returns a true value."""

        def fenced_step(tx: Transaction) -> object:
            lease.require_leader(tx, self.epoch or 0)
            return step(tx)

        batches.repeat(self.db, fenced_step)

    def _is_vacant(self, asked_at: float, *, is_full: bool) -> bool:
        """Whether no other replica leads. A follower only reads, so that it holds up no renewal."""
        with self.lease_db.read() as tx:
            self._note_room(tx, is_full=is_full)
            current = lease.current(tx)
            if is_taken := current is not None and current.holder != self.holder:
                self._clock_step(tx, asked_at)
        return not is_taken

    def _note_room(self, tx: Transaction, *, is_full: bool) -> None:
        if not (is_full and self._had_room_at):
            self._had_room_at = tx.now

    def _clock_step(self, tx: Transaction, asked_at: float) -> timedelta:
        """Return by how much the database's clock has been stepped since the last call."""
        reading = ClockReading(tx.now, asked_at, time.monotonic())
        earlier, self._last_reading = self._last_reading, reading
        if earlier is None or not (step := step_between(earlier, reading)):
            return timedelta()
        is_forward = step > timedelta()
        direction = "forward" if is_forward else "back"
        logger.warning("The database's clock has jumped %s %s", show_duration(abs(step)), direction)
        if is_forward:
            self._outages.append(Outage(earlier.time, reading.time, catch_up.CLOCK_JUMPED))
        if step > SUSPECT_STEP:
            self._trust_clock_at = reading.answered_at + SUSPECT_SECONDS
        return step
