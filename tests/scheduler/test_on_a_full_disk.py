"""The checks that must work, and tell the truth, on a disk that is full."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import text

from crawlplatform.archive import healthcheck
from crawlplatform.archive.errors import ArchiveFullError
from crawlplatform.archive.folder import Folder
from crawlplatform.errors import UnavailableError
from scheduler.loops.leadership import Leadership
from scheduler.policy import catch_up
from scheduler.store.cluster import lease
from scheduler.store.database import Database
from scheduler.store.disk import DatabaseDisk
from scheduler.store.migrations import migrate
from scheduler.watchdog.probes import ProbeTarget, run_probes
from scheduler.watchdog.state import WatchdogState
from tests.support.small_disk import SmallDisk


@pytest.fixture
def disk(tmp_path):
    with SmallDisk(tmp_path / "disk", 16) as disk:
        yield disk


def test_an_archive_with_room_for_a_probe_but_not_for_pages_is_full(disk):
    assert healthcheck.check_archive(str(disk.folder), "") == ""

    disk.fill(leave=4 * healthcheck.PROBE_BYTES)

    assert healthcheck.check_archive(str(disk.folder), "").endswith("has a full disk")


def test_a_probe_that_fails_leaves_nothing_in_the_archive(disk):
    disk.fill(leave=healthcheck.PROBE_BYTES // 2)

    with pytest.raises(ArchiveFullError):
        healthcheck.probe(Folder(disk.folder))

    assert list(disk.folder.glob(".probe*")) == []


def test_the_watchdog_names_its_full_disk_and_remembers_having_done_so(disk):
    def watch():
        state = WatchdogState.read(disk.folder)
        found = run_probes(ProbeTarget(disk.folder, None, "", ""))
        new = [each.cause for each in found if state.is_new(each)]
        state.record(found, [], "", datetime.now(UTC))
        state.save(disk.folder)
        return new

    assert watch() == []
    disk.fill()

    assert watch() == [f"For {disk.folder}, 0B of 16MB is free."]
    assert watch() == []


def test_refused_writes_count_as_an_outage_even_if_the_lease_is_renewed(disk, monkeypatch):
    monkeypatch.setattr("scheduler.store.disk.QUIET_SECONDS", 3600)
    monkeypatch.setattr(lease, "MAX_RENEWAL_GAP", lease.DURATION * 100)
    monkeypatch.setattr(lease, "DURATION", lease.DURATION * 100)
    migrate(db := Database(f"sqlite:///{disk.folder}/crawl.db"))
    leader = Leadership(db, disk=DatabaseDisk(db))
    leader.run_once()
    disk.fill(leave=2**18)
    with pytest.raises(UnavailableError, match="disk is full"), db.write() as tx:
        tx.execute(text("CREATE TABLE large AS SELECT zeroblob(4000000)"))
    with db.read() as tx:
        refused_at = tx.now

    leader.run_once()

    with db.read() as tx:
        assert lease.current(tx).uninterrupted_since >= refused_at
    assert [each.cause for each in leader.outages()] == [catch_up.DISK_FULL]
    db.close()
