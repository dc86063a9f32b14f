"""A test that asks for ``db`` or ``driver`` runs on all three databases."""

import pytest
from sqlalchemy import delete, insert, select

from scheduler.store.database import Database, Transaction
from scheduler.store.migrations import migrate
from scheduler.store.results import comparison_steps
from scheduler.store.tables import LeaseRow, Row
from tests.support.store_driver import StoreDriver

BACKENDS = [
    "sqlite",
    pytest.param("postgresql", marks=pytest.mark.servers),
    pytest.param("mariadb", marks=pytest.mark.servers),
]


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def new_url(request, backend, tmp_path_factory):
    if backend == "sqlite":
        return lambda: f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/crawl.db"
    return request.getfixturevalue(backend).new_database


@pytest.fixture
def empty_database(new_url):
    """Returns a function that opens a new, empty database."""
    opened = []
    yield lambda: opened.append(Database(new_url())) or opened[-1]
    for db in opened:
        db.close()


@pytest.fixture(scope="session")
def migrated():
    """By backend, a database and the rows that it began with. Migrating costs more than a test."""
    found = {}
    yield found
    for db, _ in found.values():
        db.close()


@pytest.fixture
def db(backend, new_url, migrated):
    if backend not in migrated:
        migrate(db := Database(new_url()))
        with db.read() as tx:
            migrated[backend] = (
                db,
                [dict(row) for row in tx.execute(select(LeaseRow.__table__)).mappings()],
            )
    db, leases = migrated[backend]
    with db.write() as tx:
        for table in Row.metadata.tables.values():
            tx.execute(delete(table))
        tx.connection().execute(insert(LeaseRow), leases)
    return db


@pytest.fixture
def driver(db):
    return StoreDriver(db)


@pytest.fixture
def driven_clock(driver, monkeypatch):
    """Gives the driver's time to the transactions that services open, too."""
    monkeypatch.setattr(Transaction, "now", property(lambda _: driver.now))


@pytest.fixture(autouse=True)
def _untimed_comparisons(monkeypatch):
    """Keep a busy machine from changing where a comparison's steps end."""
    monkeypatch.setattr(comparison_steps, "STEP_SECONDS", 3600)
