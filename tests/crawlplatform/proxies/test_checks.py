from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.health import proxy_health
from crawlplatform.proxies import upstream
from crawlplatform.proxies.checks import check_response, check_url
from crawlplatform.rules import proxy_faults
from scheduler.config import Config
from scheduler.loops.proxy_checks import ProxyChecks
from scheduler.store.migrations import open_database
from tests.support.certificates import site_certificate
from tests.support.proxies import (
    AUTHORITY,
    SCHEMES,
    curl,
    dead_proxies,
    parse,
    real_proxy,
    trust_file,
)
from tests.support.sites import Reply, Site, page

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(autouse=True)
def _trust_the_proxies(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", trust_file(tmp_path))
    upstream.tls_context.cache_clear()
    yield
    upstream.tls_context.cache_clear()


@pytest.fixture
def check(tmp_path, connection):
    """Run the leader's checks once, and return the health of each proxy."""

    def check(*urls, **env):
        config = Config.from_environment({"CRAWL_PROXIES": ",".join(urls), **env})
        backend = RedisBackend(connection)
        ProxyChecks(open_database(config, tmp_path), config, backend).run_once()
        return backend.health.of_proxies([proxy.id for proxy in config.proxies])

    return check


def test_one_round_of_checks_finds_the_cause_of_every_dead_proxy(check):
    with ExitStack() as stack:
        good = [stack.enter_context(real_proxy(scheme)).url for scheme in SCHEMES]
        dead = {}
        for scheme in SCHEMES:
            dead |= stack.enter_context(dead_proxies(scheme))

        found = dict(zip([*good, *dead], check(*good, *dead), strict=True))

    assert {url: found[url].fault for url in dead} == dead
    assert {(found[url].score, found[url].has_answered) for url in dead} == {(0, False)}
    assert [(found[url].score, found[url].is_proven) for url in good] == [(1, True)] * 3


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_check_agrees_with_curl_and_fetches_only_the_url_that_it_is_given(scheme, site, tmp_path):
    site.pages["/ok?a"], url = page("ok"), f"{site.url}/ok?a"
    with real_proxy(scheme) as proxy:
        good, wrong = proxy.url, proxy.url.replace("@", "wrong@")
        anonymous = f"{scheme}://127.0.0.1:{proxy.port}"
        for each in (good, wrong, anonymous):
            fault = "" if curl(url, each, tmp_path) else proxy_faults.BAD_LOGIN
            assert check_response(parse(each)) == check_url(parse(each), url) == fault

        assert "HTTP 404" in check_url(parse(good), f"{site.url}/gone")
        with closing(Site(https=True)) as secure:
            secure.fill(1)
            assert "cannot be fetched" in check_url(parse(good), f"{secure.url}/0")
            trusted = site_certificate("127.0.0.1", AUTHORITY).server_context()
            secure.socket.context.sni_callback = lambda tls, *_: setattr(tls, "context", trusted)
            assert check_url(parse(good), f"{secure.url}/0") == ""
    assert site.paths() == ["/ok?a", "/ok?a", "/gone"]
    assert set(site.peers) == {proxy.exit}


def test_a_proxy_that_wants_a_login_only_to_forward_a_request_is_found_out(site, monkeypatch):
    """Squid and Go's HTTP server answer OPTIONS * themselves, before any login is looked at."""
    handler = site.RequestHandlerClass
    monkeypatch.setattr(handler, "do_OPTIONS", lambda self: self.send_reply(Reply()), False)
    monkeypatch.setattr(handler, "do_HEAD", lambda self: self.send_reply(Reply("", 407)), False)
    assert check_response(parse(site.url)) == proxy_faults.BAD_LOGIN

    monkeypatch.setattr(handler, "do_HEAD", lambda self: None)
    assert check_response(parse(site.url)) == ""


def test_an_https_proxy_gets_the_login_only_if_its_certificate_names_it():
    with real_proxy("https") as proxy:
        fault = check_response(parse(proxy.url.replace("127.0.0.1", "localhost")))

        assert "its certificate is not trusted: Hostname mismatch" in fault
        assert proxy.bytes_seen() == 0


def test_a_proxy_with_the_wrong_scheme_is_down():
    with real_proxy("https") as tls, real_proxy("socks5") as socks, ThreadPoolExecutor() as threads:
        urls = [tls.url.replace("https", "socks5"), socks.url.replace("socks5", "https")]
        urls += [tls.url.replace("https", "http"), socks.url.replace("socks5", "http")]

        assert all(map(proxy_faults.is_down, threads.map(check_response, map(parse, urls))))


@pytest.mark.parametrize(
    ("fault", "afterwards"),
    [(proxy_faults.BAD_LOGIN, ""), (proxy_faults.NO_ANSWER, ""), ("it forwards nothing",) * 2],
)
def test_an_answer_clears_only_the_faults_that_a_check_can_see(
    check, connection, fault, afterwards
):
    with real_proxy("http") as proxy:
        RedisBackend(connection).health.record(proxy_health(parse(proxy.url).id, fault))

        assert check(proxy.url)[0].fault == afterwards
