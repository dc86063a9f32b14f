"""Missing intermediates, and the certificates that a domain's rule trusts.

The crawl takes ROOT for the system's only authority. 127.0.0.0/24 stands for the public internet.
"""

import ssl
import threading
from contextlib import ExitStack, closing
from itertools import count, repeat

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from crawlplatform.download.intermediates import MAX_FETCHES
from tests.support.certificates import authority, site_certificate
from tests.support.fetching import fetch_all
from tests.support.raw_site import RawSite, ok
from tests.support.servers import Tinyproxy

pytestmark = [pytest.mark.servers, pytest.mark.long]

ROOT, PRIVATE_ROOT = authority("Public Root"), authority("Private Root")
ISSUER = authority("Issuer", ROOT)
PAGE = ok(b"<html><title>secure</title></html>")
UNTRUSTED = "is from an authority that is not trusted; an admin can trust it with `crawlctl domains"


class Web(ExitStack):
    """Sites with a loopback address each, and a site that publishes issuers' certificates."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.sites, self.rules = folder, {}, {}
        self.issuers = self.enter_context(closing(RawSite()))
        self._hosts = (f"127.0.0.{number}" for number in count(2))

    def publish(self, name, reply):
        self.issuers.replies[f"/{name}"] = reply
        return f"{self.issuers.url}/{name}"

    def add(self, name, issuer=None, url=None, *, sends=(), host=None, trust=None, **options):
        """``trust`` is the identity for the site's rule, or True for the site's own."""
        address = next(self._hosts)
        identity = site_certificate(host or address, issuer, issuer_url=url, **options)
        site = RawSite(address, tls=identity.server_context(*sends))
        site.default, self.sites[name] = PAGE, self.enter_context(closing(site))
        if trust:
            self.rules[address] = {"trust": (identity if trust is True else trust).pem}

    def fetch(self, plan, **options):
        (roots := self.folder / "roots.pem").write_text(ROOT.pem)
        options |= {"SSL_CERT_FILE": roots, "CRAWL_ALLOW_NETWORKS": "127.0.0.0/24"}
        return fetch_all(self.folder, plan, rules=self.rules, **options)

    def fetch_each(self, engine):
        plan = [[f"{site.url}/", {"crawl_engine": engine}] for site in self.sites.values()]
        results = zip(self.sites, self.fetch(plan), strict=True)
        return {name: each.get("error") or each["status"] for name, each in results}


def add_incomplete_chains(web, private):
    der, bundle = web.publish("der", ok(ISSUER.der)), [ROOT.certificate, ISSUER.certificate]
    second = authority("Second Issuer", ISSUER, issuer_url=der)
    web.add("whole-chain", ISSUER, web.publish("unneeded", ok(ISSUER.der)), sends=[ISSUER])
    web.add("der", ISSUER, der)
    web.add("der-again", ISSUER, der)
    web.add("pem", ISSUER, web.publish("pem", ok(ISSUER.pem.encode())))
    for name, form in (("pkcs7-der", Encoding.DER), ("pkcs7-pem", Encoding.PEM)):
        web.add(name, ISSUER, web.publish(name, ok(pkcs7.serialize_certificates(bundle, form))))
    web.add("moved", ISSUER, web.publish("moved", ok(b"", b"Location: /pem", status=b"301 Moved")))
    web.add("two-missing", second, web.publish("second", ok(second.der)))
    web.add("wrong-intermediate", ISSUER, der, sends=[PRIVATE_ROOT])
    private_issuer = authority("Private Issuer", PRIVATE_ROOT)
    url = web.publish("private-issuer", ok(private_issuer.der))
    web.add("under-a-rule", private_issuer, url, trust=PRIVATE_ROOT)

    web.add("other-name", ISSUER, der, host="other.test")
    web.add("other-common-name", ISSUER, der, host="other.test", lists_name=False)
    web.add("expired", ISSUER, der, expired=True)
    web.add("own-root", PRIVATE_ROOT, web.publish("own-root", ok(PRIVATE_ROOT.der)))
    web.add("forged-issuer", authority("Issuer"), der)
    not_an_authority = site_certificate("site.test", ROOT)
    web.add("issued-by-a-site", not_an_authority, web.publish("site", ok(not_an_authority.der)))
    web.add("no-url", ISSUER)
    web.add("file-url", ISSUER, f"file://{web.folder}/roots.pem")
    web.add("gone", ISSUER, f"{web.issuers.url}/gone")
    web.add("not-a-certificate", ISSUER, web.publish("html", PAGE))
    endless = web.publish("endless", lambda _: repeat(b"HTTP/1.1 200 OK\r\n\r\n" * 999))
    web.add("endless", ISSUER, endless)
    web.add("loop", ISSUER, web.publish("loop", ok(b"", b"Location: /loop", status=b"302 Found")))
    web.add("private", ISSUER, private.url)
    to_private = ok(b"", b"Location: " + private.url.encode(), status=b"302 Found")
    web.add("moved-to-private", ISSUER, web.publish("to-private", to_private))
    issuer, url = ROOT, None
    for level in range(MAX_FETCHES + 1):
        issuer = authority(f"Level {level}", issuer, issuer_url=url)
        url = web.publish(f"level-{level}", ok(issuer.der))
    web.add("too-deep", issuer, url)


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    with Web(tmp_path_factory.mktemp("chains")) as web, closing(RawSite("127.0.1.1")) as private:
        private.default = ok(ISSUER.der)
        add_incomplete_chains(web, private)
        web.results, web.private = web.fetch_each("http"), private
        yield web


@pytest.mark.parametrize(
    "name",
    [
        *("whole-chain", "der", "der-again", "pem", "pkcs7-der", "pkcs7-pem", "moved"),
        *("two-missing", "wrong-intermediate", "under-a-rule"),
    ],
)
def test_a_missing_intermediate_is_fetched_without_using_a_retry(chains, name):
    assert (chains.results[name], chains.sites[name].targets()) == (200, ["/"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("other-name", "is for another host name"),
        ("other-common-name", "is for another host name"),
        ("expired", "has expired"),
        ("own-root", UNTRUSTED),
        ("forged-issuer", "is not valid (OpenSSL's verification error 7)"),
        ("issued-by-a-site", "is not valid (OpenSSL's verification error"),
        ("no-url", UNTRUSTED),
        ("file-url", UNTRUSTED),
        ("too-deep", UNTRUSTED),
        ("gone", "could not be fetched: HTTP 404"),
        ("not-a-certificate", "the file is not a certificate"),
        ("endless", "larger than the limit of 262,144 bytes"),
        ("loop", "it redirects too often"),
        ("private", "127.0.1.1 has a private address"),
        ("moved-to-private", "127.0.1.1 has a private address"),
    ],
)
def test_a_chain_that_cannot_be_verified_fails_with_its_cause(chains, name, cause):
    assert cause in chains.results[name]
    assert chains.sites[name].requests == chains.private.requests == []


def test_a_file_is_fetched_once_and_only_when_it_is_needed(chains):
    fetched = chains.issuers.targets()

    assert (fetched.count("/der"), fetched.count("/unneeded")) == (1, 0)
    assert sum(each.startswith("/level") for each in fetched) == MAX_FETCHES


def test_the_fetch_takes_the_pages_proxy_and_none_of_its_headers(tmp_path):
    with Web(tmp_path) as web, Tinyproxy(7) as proxy:
        web.add("site", ISSUER, web.publish("der", ok(ISSUER.der)))
        settings = {"DEFAULT_REQUEST_HEADERS": {"X-Token": "hush"}}

        [result] = web.fetch([web.sites["site"].url], settings=settings, CRAWL_PROXIES=proxy.line)

    [(_, head)] = web.issuers.requests
    assert (result["status"], web.issuers.peers) == (200, [proxy.exit])
    assert b"hush" in web.sites["site"].requests[0][1]
    assert not any(each in head for each in (b"hush", b"Authorization"))


def test_an_issuer_that_never_answers_is_given_up(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from crawlplatform.download import intermediates\nintermediates.FETCH_SECONDS = 0.5\n"
    )
    ended = threading.Event()
    with Web(tmp_path) as web:
        web.callback(ended.set)
        web.add("site", ISSUER, web.publish("hangs", lambda _: ended.wait() and b""))

        [result] = web.fetch([web.sites["site"].url], PYTHONPATH=tmp_path)

    assert "could not be fetched: DownloadTimeoutError" in result["error"]


@pytest.fixture(scope="module", params=["http", "browser"])
def ruled(request, tmp_path_factory):
    with Web(tmp_path_factory.mktemp("ruled")) as web:
        issuer = authority("Private Issuer", PRIVATE_ROOT)
        web.add("self-signed", trust=True)
        web.add("without-names", host="appliance", lists_name=False, trust=True)
        web.add("root", issuer, sends=[issuer], trust=PRIVATE_ROOT)
        web.add("issuer", issuer, trust=issuer)
        web.add("leaf", issuer, sends=[issuer], trust=True)
        web.add("no-rule", issuer, sends=[issuer, PRIVATE_ROOT])
        web.add("another-certificate", trust=PRIVATE_ROOT)
        web.add("borrowed-root", authority("Thief"), sends=[PRIVATE_ROOT], trust=PRIVATE_ROOT)
        web.add("other-name", PRIVATE_ROOT, host="other.test", trust=PRIVATE_ROOT)
        web.add("expired", expired=True, trust=True)
        yield web.fetch_each(request.param)


@pytest.mark.parametrize("name", ["self-signed", "without-names", "root", "issuer", "leaf"])
def test_a_rule_trusts_a_sites_certificate_or_its_authoritys(ruled, name):
    assert ruled[name] == 200


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no-rule", UNTRUSTED),
        ("another-certificate", "is self-signed; an admin can trust it"),
        ("borrowed-root", UNTRUSTED),
        ("other-name", "is for another host name"),
        ("expired", "has expired"),
    ],
)
def test_a_rule_trusts_nothing_else(ruled, name, cause):
    assert cause in ruled[name]


def test_the_browser_takes_over_where_the_http_client_stops(tmp_path):
    """It uses an intermediate that HTTP has fetched, and speaks a version that HTTP may not."""
    with Web(tmp_path) as web:
        web.add("incomplete", ISSUER, web.publish("der", ok(ISSUER.der)))
        web.add("newest", trust=True)
        web.sites["newest"].socket.context.minimum_version = ssl.TLSVersion.TLSv1_3
        incomplete, newest = (site.url for site in web.sites.values())
        http, browser = ({"crawl_engine": each} for each in ("http", "browser"))
        plan = [incomplete, [incomplete, browser], [newest, http], newest]

        results = web.fetch(plan, settings={"DOWNLOAD_TLS_MAX_VERSION": "TLSv1.2"})

    assert [each.get("engine") for each in results] == ["http", "browser", None, "browser"]
    assert "the TLS connection failed (tlsv1 alert protocol version)" in results[2]["error"]


def test_hosts_that_share_a_context_each_get_their_own_name_and_are_checked_against_it(tmp_path):
    names, context = [], site_certificate("localhost", ISSUER).server_context(ISSUER)
    context.sni_callback = lambda _, name, __: names.append(name)
    with Web(tmp_path) as web, closing(RawSite(tls=context)) as site:
        site.default = PAGE

        named, by_address = web.fetch([f"https://localhost:{site.port}/", f"{site.url}/"])

    assert named["status"] == 200
    assert "is for another host name" in by_address["error"]
    assert set(names) == {"localhost", None}
