from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from crawlplatform.errors import UnavailableError
from scheduler.store.cluster import lease
from tests.support.store_driver import race
from tests.support.waiting import until


def test_the_databases_clock_is_utc(db):
    with db.read() as tx:
        assert abs(tx.now - datetime.now(UTC)) < timedelta(minutes=10)


def test_one_of_many_replicas_gets_the_lease(driver):
    epochs = race(*[partial(driver.do, lease.acquire, f"replica {n}") for n in range(6)])

    assert [epoch for epoch in epochs if epoch] == [1]


def test_the_lease_changes_hands_only_once_expired_and_the_old_epoch_is_fenced(driver):
    assert driver.do(lease.acquire, "a") == 1
    driver.pass_time(seconds=5)
    assert driver.do(lease.acquire, "b") is None
    assert driver.do(lease.require_leader, 1).holder == "a"

    driver.pass_time(seconds=1)
    with pytest.raises(lease.LeadershipLostError):
        driver.do(lease.require_leader, 1)
    assert driver.do(lease.acquire, "b") == 2
    with pytest.raises(lease.LeadershipLostError):
        driver.do(lease.require_leader, 1)


def test_a_leader_that_resigns_is_replaced_at_once(driver):
    driver.do(lease.acquire, "a")
    driver.do(lease.release, "b")
    assert driver.do(lease.acquire, "b") is None

    driver.do(lease.release, "a")
    assert driver.do(lease.acquire, "b") == 2


def test_a_gap_between_renewals_is_remembered_as_an_outage(driver):
    def renew_after(seconds):
        driver.pass_time(seconds=seconds)
        driver.do(lease.acquire, "a")
        return driver.do(lease.current).uninterrupted_since

    began = renew_after(0)

    assert renew_after(1) == began
    assert renew_after(4) == driver.now


@pytest.mark.servers
@pytest.mark.parametrize("backend", ["postgresql", "mariadb"], indirect=True)
@pytest.mark.long
def test_a_leader_that_freezes_inside_a_transaction_blocks_nobody_and_commits_nothing(db):
    def acquire(holder):
        with db.write() as tx:
            return lease.acquire(tx, holder)

    def freeze():
        with db.write() as tx:
            lease.require_leader(tx, 1).holder = "written too late"
            until(lambda: acquire("successor"))

    acquire("frozen")

    with pytest.raises(UnavailableError):
        freeze()
    with db.read() as tx:
        assert lease.current(tx).holder == "successor"


@pytest.mark.servers
@pytest.mark.parametrize("backend", ["postgresql", "mariadb"], indirect=True)
def test_a_leaders_open_transaction_does_not_hold_up_its_renewal(driver):
    driver.do(lease.acquire, "a")

    with driver.write() as tx:
        lease.require_leader(tx, 1)
        assert driver.do(lease.acquire, "a") == 1
        # This would raise if the server had ended the transaction to let the renewal in.
        lease.require_leader(tx, 1)
