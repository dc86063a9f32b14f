import json

import pytest
from sqlalchemy import inspect, text

from crawlplatform.errors import ConflictError
from scheduler.store.migrations import migrate
from scheduler.store.tables import Row
from tests.support.store_driver import race


def schema(db):
    found = inspect(db.engine)
    return {
        table: {
            "columns": {
                column["name"]: (
                    repr(column["type"]),
                    column["nullable"],
                    column.get("autoincrement"),
                )
                for column in found.get_columns(table)
            },
            "key": found.get_pk_constraint(table),
            "unique": sorted(map(str, found.get_unique_constraints(table))),
            "indexes": sorted(json.dumps(each, default=str) for each in found.get_indexes(table)),
            "options": found.get_table_options(table) if db.engine.name == "mysql" else None,
        }
        for table in found.get_table_names()
        if table != "alembic_version"
    }


def test_a_migrated_schema_equals_a_fresh_one(db, empty_database):
    fresh = empty_database()
    Row.metadata.create_all(fresh.engine)

    assert schema(db) == schema(fresh)
    assert schema(db).keys() == Row.metadata.tables.keys()


def test_replicas_that_start_together_take_turns(empty_database):
    db = empty_database()

    assert race(*[lambda: migrate(db)] * 4) == [None] * 4
    assert "jobs" in schema(db)


def test_a_newer_schema_is_refused(empty_database):
    migrate(db := empty_database())
    with db.write() as tx:
        tx.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(ConflictError, match=r"schema 9999, which is newer .* upgrade"):
        migrate(db)
