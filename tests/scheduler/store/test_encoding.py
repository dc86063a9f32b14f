"""A database that is not UTF-8 is refused, unless it already has an installation's data."""

from contextlib import closing

import pytest
from sqlalchemy import inspect, text

from crawlplatform.errors import InvalidError
from scheduler.store import migrations
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.store_driver import StoreDriver

pytestmark = pytest.mark.servers

LATIN1 = "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
SQL_ASCII = "ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"


def stored_and_read(db, word):
    driver = StoreDriver(db)
    return driver.job(driver.submit(args={"word": word})).spec.args["word"]


@pytest.mark.parametrize(
    ("backend", "options", "query", "expected"),
    [
        ("postgresql", LATIN1, "", "encoding is LATIN1, not UTF-8; .*createdb"),
        ("postgresql", SQL_ASCII, "", "encoding is SQL_ASCII, not UTF-8; .*createdb"),
        ("postgresql", "", "?client_encoding=latin1", "LATIN1, .*remove client_encoding"),
        ("postgresql", "", "?client_encoding=sql_ascii", "SQL_ASCII, .*remove client_encoding"),
        ("mariadb", "", "?charset=latin1", "latin1, not full UTF-8; put charset=utf8mb4"),
        ("mariadb", "", "?charset=utf8", "utf8(mb3)?, not full UTF-8; put charset=utf8mb4"),
    ],
    indirect=["backend"],
)
def test_a_new_database_is_refused_and_left_empty(new_url, options, query, expected):
    url = new_url(options)

    with closing(Database(url + query)) as db, pytest.raises(InvalidError, match=expected):
        migrate(db)

    with closing(Database(url)) as db:
        assert inspect(db.engine).get_table_names() == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("backend", "options", "query"),
    [("postgresql", LATIN1, ""), ("postgresql", SQL_ASCII, ""), ("mariadb", "", "?charset=utf8")],
    indirect=["backend"],
)
def test_one_that_an_earlier_version_set_up_opens_with_a_warning(
    new_url, options, query, monkeypatch, caplog
):
    with closing(Database(new_url(options) + query)) as db:
        with monkeypatch.context() as earlier_version:
            earlier_version.setattr(migrations, "require_utf8", lambda _: None)
            migrate(db)

        migrate(db)

        assert "Some text cannot be stored, because" in caplog.text
        assert stored_and_read(db, "café") == "café"


@pytest.mark.long
@pytest.mark.parametrize("backend", ["mariadb"], indirect=True)
@pytest.mark.parametrize("charset", ["latin1", "utf8mb3"])
def test_on_mysql_only_the_tables_character_set_counts(new_url, charset, caplog):
    with closing(Database(new_url(f"CHARACTER SET {charset}"))) as db:
        migrate(db)
        migrate(db)
        assert stored_and_read(db, "茶 🍵") == "茶 🍵"
        assert "cannot be stored" not in caplog.text

        with db.write() as tx:
            tx.execute(text(f"ALTER TABLE items CONVERT TO CHARACTER SET {charset}"))
        migrate(db)

    assert "ALTER TABLE `items` CONVERT TO CHARACTER SET utf8mb4" in caplog.text
