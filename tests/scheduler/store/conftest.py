"""Every test in this folder runs on all three databases."""

import pytest

from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.world import World

BACKENDS = [
    "sqlite",
    pytest.param("postgresql", marks=pytest.mark.servers),
    pytest.param("mariadb", marks=pytest.mark.servers),
]


@pytest.fixture(params=BACKENDS)
def empty_database(request, tmp_path):
    """Returns a function that opens a new, empty database."""
    opened = []

    def open_one():
        if request.param == "sqlite":
            url = f"sqlite:///{tmp_path}/{len(opened)}.db"
        else:
            url = request.getfixturevalue(request.param).new_database()
        opened.append(Database(url))
        return opened[-1]

    yield open_one
    for db in opened:
        db.close()


@pytest.fixture
def db(empty_database):
    db = empty_database()
    migrate(db)
    return db


@pytest.fixture
def world(db):
    return World(db)
