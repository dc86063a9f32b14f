"""Makes the HTTP client check each connection's certificate against its host's Trust."""

# ruff: noqa: N802

from contextlib import suppress
from typing import Any

from OpenSSL import SSL, crypto
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from twisted.python.failure import Failure
from twisted.web.iweb import IPolicyForHTTPS
from zope.interface import implementer

from crawlplatform.addresses import literal_address
from crawlplatform.download.trust import Chain, Fault, Trust, TrustStore, UntrustedCertificateError

# Twisted sends no server name for an address, so a connection for this one can be given any name.
ANY_HOST = b"0.0.0.0"


@implementer(IPolicyForHTTPS)
class TlsPolicy:
    """Wraps Scrapy's policy, which keeps deciding the protocol versions and the ciphers.

    Scrapy makes an OpenSSL context for each connection, and loading the system's authorities into
    one takes 12 ms. So the hosts that need no other certificates share one.
    """

    def __init__(self, scrapys: Any, store: TrustStore) -> None:
        self._scrapys, self.store = scrapys, store
        self._shared = scrapys.creatorForNetloc(ANY_HOST, 443)

    def creatorForNetloc(self, hostname: bytes, port: int) -> "ConnectionCreator":
        return ConnectionCreator(self, hostname)

    def new_connection(self, trust: Trust, protocol: Any) -> SSL.Connection:
        if not trust.certificates:
            return self._shared.clientConnectionForTLS(protocol)  # type: ignore[no-any-return]
        own = self._scrapys.creatorForNetloc(ANY_HOST, 443)
        connection: SSL.Connection = own.clientConnectionForTLS(protocol)
        trust.add_to(connection.get_context())
        return connection


@implementer(IOpenSSLClientConnectionCreator)
class ConnectionCreator:
    def __init__(self, policy: TlsPolicy, host: bytes) -> None:
        self._policy, self._host = policy, host

    def clientConnectionForTLS(self, protocol: Any) -> SSL.Connection:
        trust = self._policy.store.trust_for(self._host.decode())

        def verify(peer: SSL.Connection, one: crypto.X509, code: int, depth: int, ok: int) -> bool:
            """OpenSSL calls this for each fault, and for each certificate that has passed."""
            if ok and (depth or ((chain := _chain_of(peer)) and trust.names_host(chain[0]))):
                return True
            fault = Fault.WRONG_NAME if ok else code
            error = UntrustedCertificateError(trust.host, fault, _chain_of(peer))
            protocol.failVerification(Failure(error))  # type: ignore[no-untyped-call]
            return False

        connection = self._policy.new_connection(trust, protocol)
        if literal_address(trust.host) is None:
            connection.set_tlsext_host_name(self._host)
        connection.set_verify(SSL.VERIFY_PEER | SSL.VERIFY_FAIL_IF_NO_PEER_CERT, verify)
        return connection


def _chain_of(connection: SSL.Connection) -> Chain:
    """Return the site's certificates, up to the first that only OpenSSL can parse."""
    chain = []
    with suppress(Exception):  # cryptography's errors for bad certificates have no common base
        for each in connection.get_peer_cert_chain() or ():
            chain.append(each.to_cryptography())
    return chain
