"""Copying a whole database."""

from contextlib import closing

import pytest
from sqlalchemy import select

from crawlplatform.errors import ConflictError
from scheduler.store import copying
from scheduler.store.cluster import lease
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from scheduler.store.tables import Row
from tests.support.store_driver import StoreDriver


def rows_of(db):
    with db.read() as tx:
        tables = Row.metadata.sorted_tables
        return {each.name: sorted(map(repr, tx.execute(select(each)))) for each in tables}


def test_a_copy_has_every_row_continues_ids_and_refuses_a_database_in_use(tmp_path, empty_database):
    migrate(target := empty_database())
    with closing(Database(f"sqlite:///{tmp_path}/crawl.db")) as source:
        migrate(source)
        driver = StoreDriver(source)
        driver.schedule(on_finish="http://hook.test/", key="k")
        driver.pass_time(hours=1)
        driver.cron()
        driver.start().succeed(copying.ROWS_PER_BATCH + 1)
        last = driver.job(driver.submit(tasks=["é", "😀"]))
        with source.write() as tx:
            lease.acquire(tx, "a scheduler")
        with pytest.raises(ConflictError, match="stop it first"):
            copying.copy(source, target)
        with source.write() as tx:
            lease.release(tx, "a scheduler")

        copying.copy(source, target)

        assert rows_of(target) == rows_of(source)
        with pytest.raises(ConflictError, match="copy into an empty database"):
            copying.copy(source, target)
    moved = StoreDriver(target)
    assert moved.job(moved.submit(tasks=["a"])).number == last.number + 1
