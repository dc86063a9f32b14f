from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest

from crawlplatform.errors import UnavailableError
from scheduler.store import workloads
from scheduler.store.cluster import lease
from scheduler.store.workloads import CONNECTIONS, RoundRobinLock, Workload
from tests.support.waiting import until


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_a_crowd_at_the_write_lock_delays_each_other_workload_by_one_transaction(db):
    arrivals = [*[Workload.USERS] * 20, Workload.HEARTBEATS, Workload.HEARTBEATS, Workload.LEASE]
    served = []

    def write(number):
        with db.for_workload(arrivals[number]).write():
            served.append(number)

    with ThreadPoolExecutor(len(arrivals)) as pool, db.write():
        for number in range(len(arrivals)):
            pool.submit(write, number)
            until(lambda number=number: db._write_gate.waiting > number, pause=0.001)

    assert served == [0, 20, 22, 1, 21, *range(2, 20)]


def test_readers_that_hold_all_of_their_connections_leave_the_others_theirs(db, monkeypatch):
    monkeypatch.setattr(workloads, "CONNECTION_WAIT_SECONDS", 0)

    with ExitStack() as readers:
        for workload in (Workload.USERS, Workload.ATTEMPTS, Workload.HEARTBEATS):
            for _ in range(CONNECTIONS[workload]):
                assert readers.enter_context(db.for_workload(workload).read()).now
        with db.for_workload(Workload.LEASE).write() as tx:
            assert lease.acquire(tx, "me")
        with db.for_workload(Workload.LOOPS).read() as tx:
            assert tx.now
        with pytest.raises(UnavailableError, match="10 connections to the database for users"):
            readers.enter_context(db.read())


def test_a_wait_that_is_interrupted_does_not_keep_its_turn(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    lock = RoundRobinLock()
    with lock.hold(Workload.USERS), monkeypatch.context() as patch:
        patch.setattr(Event, "wait", interrupt)
        with pytest.raises(KeyboardInterrupt), lock.hold(Workload.LEASE):
            pass
        assert lock.waiting == 0
