"""The options of CRAWL_DATABASE_URL, as the database itself reports them."""

import ssl
from contextlib import closing

import pytest
from sqlalchemy import inspect, text

from crawlplatform.errors import InvalidError, UnavailableError
from scheduler.store.database import Database
from scheduler.store.database_url import parse
from scheduler.store.migrations import migrate
from tests.support.deployed import self_sign
from tests.support.servers import MariaDB

MYSQL = "mysql://root@127.0.0.1:1/name"


def ask(url, statement):
    with closing(Database(url)) as db, db.read() as tx:
        return tx.execute(text(statement)).one()[-1]


def test_sqlites_timeout(tmp_path):
    url = f"sqlite:///{tmp_path}/crawl.db"

    assert ask(url, "PRAGMA busy_timeout") == 10_000
    assert ask(f"{url}?timeout=33", "PRAGMA busy_timeout") == 33_000


def test_a_sqlite_uri_has_its_lock_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with closing(Database(f"sqlite:///file:{tmp_path}/crawl.db?uri=true&mode=rwc")) as db:
        migrate(db)

    assert {path.name for path in tmp_path.iterdir()} - {"crawl.db.lock"} == {"crawl.db"}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("oracle://host/name", "must look like"),
        ("sqlite://", "must name a file"),
        ("sqlite:///file::memory:?uri=true", "must name a file"),
        ("sqlite:///file:name?uri=true&mode=memory", "must name a file"),
        ("sqlite:///crawl.db?timeout=soon", "cannot be used: .*'soon'"),
        ("postgresql://crawl:hunter2@127.0.0.1:1/name?pgbouncer=true", 'option "pgbouncer"'),
        ("mysql://root:hunter2@127.0.0.1:1/name?sslmode=require", "cannot be used: .*'sslmode'"),
        (f"{MYSQL}?connect_timeout=0", "connect_timeout should be"),
        (f"{MYSQL}?charset=utf-9", "there is no charset 'utf-9'"),
        (f"{MYSQL}?ssl=maybe", "ssl is true or false"),
        (f"{MYSQL}?ssl-mode=always", "ssl_mode is one of DISABLED"),
        (f"{MYSQL}?ssl_ca=missing.pem", "ssl_ca, .* No such file"),
    ],
)
def test_a_url_that_cannot_work_is_refused_in_words(url, expected):
    with pytest.raises(InvalidError, match=expected) as refusal:
        migrate(Database(url))
    assert "hunter2" not in str(refusal.value)


def test_a_verified_name_does_not_depend_on_a_given_authority():
    _, arguments = parse(f"{MYSQL}?ssl_verify_identity=true")

    assert (arguments["ssl"].check_hostname, arguments["ssl"].verify_mode) == (
        True,
        ssl.CERT_REQUIRED,
    )


@pytest.mark.servers
@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
class TestPostgreSQL:
    def test_options_win_over_our_defaults(self, new_url):
        query = "application_name=crawler&connect_timeout=17&options=-c%20lock_timeout%3D25s"

        with closing(Database(f"{new_url()}?{query}")) as db, db.read() as tx:
            names = ("application_name", "lock_timeout", "idle_in_transaction_session_timeout")
            shown = [tx.scalar(text(f"SHOW {name}")) for name in names]
            parameters = tx.connection().connection.driver_connection.info.get_parameters()

        assert shown == ["crawler", "25s", "4s"]
        assert (parameters["connect_timeout"], parameters["keepalives_idle"]) == ("17", "5")

    def test_tables_go_to_the_schema_of_search_path(self, new_url):
        with closing(Database(f"{new_url()}?options=-csearch_path=own")) as db:
            with pytest.raises(InvalidError, match="no schema has been selected"):
                migrate(db)
            with db.write() as tx:
                tx.execute(text("CREATE SCHEMA own"))

            migrate(db)

            assert "jobs" in inspect(db.engine).get_table_names("own")
            assert inspect(db.engine).get_table_names("public") == []

    def test_sslmode(self, new_url):
        with pytest.raises(UnavailableError, match="SSL was required"):
            ask(f"{new_url()}?sslmode=require", "SELECT 1")


@pytest.mark.servers
@pytest.mark.parametrize("backend", ["mariadb"], indirect=True)
class TestMariaDB:
    def test_a_socket_and_timeouts(self, new_url, mariadb):
        name = new_url().rpartition("/")[2]
        url = f"mysql://root@/{name}?unix_socket={mariadb.folder}/socket&read_timeout=1"

        assert ask(url, "SELECT user()") == "root@localhost"
        with pytest.raises(UnavailableError, match="timed out"):
            ask(url, "SELECT sleep(30)")

    def test_required_tls_is_not_dropped_for_a_server_without_it(self, new_url):
        with pytest.raises(UnavailableError, match="SSL is required"):
            ask(f"{new_url()}?ssl=true", "SELECT 1")


class MariaDBWithTLS(MariaDB):
    def initialise(self):
        super().initialise()
        self_sign(self.folder / "certificate.pem", self.folder / "key.pem")

    def command(self):
        files = [f"--ssl-cert={self.folder}/certificate.pem", f"--ssl-key={self.folder}/key.pem"]
        return [*super().command(), *files]


@pytest.fixture(scope="module")
def secure():
    with MariaDBWithTLS() as server:
        yield server


@pytest.mark.servers
@pytest.mark.long
@pytest.mark.parametrize(
    ("host", "query", "outcome"),
    [
        ("127.0.0.1", "", "encrypted"),
        ("127.0.0.1", "ssl=true", "encrypted"),
        ("127.0.0.1", "ssl-mode=REQUIRED", "encrypted"),
        ("127.0.0.1", "ssl_disabled=false", "encrypted"),
        ("127.0.0.1", "ssl_disabled=true", "plain"),
        ("127.0.0.1", "ssl_verify_cert=true", "refused"),
        ("127.0.0.1", "ssl_ca={ca}", "encrypted"),
        ("127.0.0.1", "ssl_ca={ca}&ssl_verify_identity=true", "encrypted"),
        ("localhost", "ssl_ca={ca}", "refused"),
        ("localhost", "ssl_ca={ca}&ssl_verify_identity=true", "refused"),
        ("localhost", "ssl_ca={ca}&ssl_check_hostname=false", "encrypted"),
        ("localhost", "ssl_ca={ca}&ssl_verify_cert=true", "encrypted"),
        ("localhost", "ssl-ca={ca}&ssl-mode=VERIFY_CA", "encrypted"),
    ],
)
def test_mysqls_tls_options(secure, host, query, outcome):
    """The server's certificate is self-signed, and names only 127.0.0.1."""
    query = query.format(ca=secure.folder / "certificate.pem")
    url = f"mysql://root@{host}:{secure.port}/mysql?{query}"

    if outcome == "refused":
        with pytest.raises(UnavailableError, match="certificate verify failed"):
            ask(url, "SELECT 1")
    else:
        assert bool(ask(url, "SHOW STATUS LIKE 'Ssl_cipher'")) == (outcome == "encrypted")
