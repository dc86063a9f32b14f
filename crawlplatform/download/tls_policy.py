"""Makes the HTTP client check each connection's certificate against its host's Trust."""

# ruff: noqa: N802

from contextlib import suppress
from typing import Any

from OpenSSL import SSL, crypto
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from twisted.python.failure import Failure
from twisted.web.iweb import IPolicyForHTTPS
from zope.interface import implementer

from crawlplatform.download.trust import Chain, Fault, TrustStore, UntrustedCertificateError


@implementer(IPolicyForHTTPS)
class TlsPolicy:
    """Wraps Scrapy's policy, which keeps deciding the protocol versions and the ciphers."""

    def __init__(self, scrapys: Any, store: TrustStore) -> None:
        self._scrapys, self._store = scrapys, store

    def creatorForNetloc(self, hostname: bytes, port: int) -> "ConnectionCreator":
        scrapys = self._scrapys.creatorForNetloc(hostname, port)
        return ConnectionCreator(scrapys, self._store, hostname.decode())


@implementer(IOpenSSLClientConnectionCreator)
class ConnectionCreator:
    def __init__(self, scrapys: Any, store: TrustStore, host: str) -> None:
        self._scrapys, self._store, self._host = scrapys, store, host

    def clientConnectionForTLS(self, protocol: Any) -> SSL.Connection:
        trust = self._store.trust_for(self._host)

        def verify(peer: SSL.Connection, one: crypto.X509, code: int, depth: int, ok: int) -> bool:
            """OpenSSL calls this for each fault, and for each certificate that has passed."""
            if ok and (depth or ((chain := _chain_of(peer)) and trust.names_host(chain[0]))):
                return True
            fault = Fault.WRONG_NAME if ok else code
            error = UntrustedCertificateError(trust.host, fault, _chain_of(peer))
            protocol.failVerification(Failure(error))  # type: ignore[no-untyped-call]
            return False

        connection: SSL.Connection = self._scrapys.clientConnectionForTLS(protocol)
        trust.add_to(connection.get_context())
        connection.set_verify(SSL.VERIFY_PEER | SSL.VERIFY_FAIL_IF_NO_PEER_CERT, verify)
        return connection


def _chain_of(connection: SSL.Connection) -> Chain:
    """Return the site's certificates, up to the first that only OpenSSL can parse."""
    chain = []
    with suppress(Exception):  # cryptography's errors for bad certificates have no common base
        for each in connection.get_peer_cert_chain() or ():
            chain.append(each.to_cryptography())
    return chain
