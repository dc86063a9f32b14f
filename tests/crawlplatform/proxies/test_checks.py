import pytest

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.proxies.checks import check_response
from crawlplatform.proxies.lists import parse_proxies
from scheduler.config import Config
from scheduler.loops.proxy_checks import ProxyChecks
from scheduler.store.migrations import open_database
from tests.support.ports import spare_port
from tests.support.servers import Tinyproxy
from tests.support.sites import page

pytestmark = pytest.mark.servers


@pytest.fixture
def lines():
    with Tinyproxy(1) as proxy:
        yield f"{proxy.line},{proxy.line}wrong,127.0.0.1:{spare_port()}"


@pytest.fixture
def faults(tmp_path, redis, lines):
    def faults(**env):
        redis.wipe()
        config = Config.from_environment({"CRAWL_PROXIES": lines, **env})
        backend = RedisBackend(Connection(redis.url))
        ProxyChecks(open_database(config, tmp_path), config, backend).run_once()
        found = backend.health.of_proxies([proxy.id for proxy in config.proxies])
        return [each.fault.partition(" (")[0] for each in found]

    return faults


def test_the_leader_only_connects_unless_it_is_given_a_url(faults, site):
    site.pages["/ok"] = page("ok")

    assert faults() == ["", "", "it takes no connection"]
    assert faults(CRAWL_PROXY_CHECK_URL=f"{site.url}/ok")[:2] == ["", "it refuses the login"]
    assert "HTTP 404" in faults(CRAWL_PROXY_CHECK_URL=f"{site.url}/gone")[0]
    assert site.paths() == ["/ok", "/gone"]


def test_a_proxy_can_be_checked_without_contacting_a_site(lines):
    found = [check_response(proxy) for proxy in parse_proxies(lines.replace(",", "\n"))]

    assert found[:2] == ["", "it refuses the login"]
