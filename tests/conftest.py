import os
import secrets
import signal
import tempfile

import pytest
from hypothesis import settings

from crawlplatform.cluster.connection import Connection
from deploy.install import PROGRAMS
from tests.support import scheduling, write_guard
from tests.support.cluster import OWNER, Cluster, clean_environment, kill_owned_by
from tests.support.receiver import Receiver
from tests.support.servers import MariaDB, Minio, PostgreSQL, Redis
from tests.support.sites import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A script that starts pytest with `&` leaves SIGINT ignored. The servers that the tests start would
# inherit that, and would not stop for Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    report = tempfile.NamedTemporaryFile(prefix="write-violations-")  # noqa: SIM115
    config.add_cleanup(report.close)
    os.environ[write_guard.REPORT_FILE] = report.name
    write_guard.install()


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(config, items):
    scheduling.mark_long(items)
    if config.getoption("loadgroup", default=False):
        scheduling.group_and_sort(items)


@pytest.fixture(autouse=True)
def _short_writes():
    yield
    if violations := write_guard.take_violations():
        pytest.fail(violations, pytrace=False)


@pytest.fixture
def site():
    site = Site()
    yield site
    site.close()


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.close()


@pytest.fixture
def env():
    """An environment for subprocesses. Any process started with it is killed after the test."""
    owner = secrets.token_hex(8)
    yield clean_environment(**{OWNER: owner})
    kill_owned_by(owner)


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL(fsync=False) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with MariaDB() as server:
        yield server


@pytest.fixture(scope="module")
def minio():
    if not (PROGRAMS["minio"].find() or os.environ.get("CI")):
        pytest.skip("MinIO is not installed, and most package managers do not have it")
    with Minio() as server:
        yield server


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def connection(redis):
    """A connection to an empty Redis."""
    redis.wipe()
    return Connection(redis.url)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler on SQLite and one node, with the project "testbed" deployed."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("testbed")
        yield cluster


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.api
