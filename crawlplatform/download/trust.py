"""Decides whether a site's certificate is trusted, and explains it if it is not."""

from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from cryptography import x509
from OpenSSL import SSL, crypto
from service_identity import CertificateError, VerificationError
from service_identity.cryptography import verify_certificate_hostname, verify_certificate_ip_address

from crawlplatform.addresses import literal_address
from crawlplatform.rules.certificates import certificates_in
from crawlplatform.rules.config import CrawlConfig

MAX_HOSTS = 10_000

Chain = Sequence[x509.Certificate]


class Fault(IntEnum):
    """The codes of OpenSSL's verification errors that have an explanation of their own."""

    NO_ISSUER = 2
    NOT_YET_VALID = 9
    EXPIRED = 10
    SELF_SIGNED = 18
    UNKNOWN_ROOT = 19
    NO_LOCAL_ISSUER = 20
    WRONG_NAME = 62


TRUST_IT = "an admin can trust it with `crawlctl domains set {host} --trust FILE`"
UNKNOWN_AUTHORITY = f"is from an authority that is not trusted; {TRUST_IT}"
EXPLANATIONS: dict[int, str] = {
    Fault.NO_ISSUER: UNKNOWN_AUTHORITY,
    Fault.NOT_YET_VALID: "is not valid yet; check the node's clock",
    Fault.EXPIRED: "has expired, or one in its chain has; the site must renew it",
    Fault.SELF_SIGNED: f"is self-signed; {TRUST_IT}",
    Fault.UNKNOWN_ROOT: UNKNOWN_AUTHORITY,
    Fault.NO_LOCAL_ISSUER: UNKNOWN_AUTHORITY,
    Fault.WRONG_NAME: "is for another host name; use a name that the certificate lists",
}


class UntrustedCertificateError(OSError):
    """``chain`` is what the site sent, and ``code`` is one of OpenSSL's verification errors."""

    def __init__(self, host: str, code: int, chain: Chain = (), *, note: str = "") -> None:
        other = f"is not valid (OpenSSL's verification error {code}); the site must replace it"
        explanation = EXPLANATIONS.get(code, other).format(host=host)
        super().__init__(f"the TLS certificate of {host} {explanation}{note}")
        self.host, self.code, self.chain = host, code, chain


class Trust(NamedTuple):
    """What one host's certificate is checked against, besides the system's authorities."""

    host: str
    anchors: Chain = ()
    """The certificates in the domain's rule."""
    intermediates: Chain = ()
    """Those that the site leaves out. A chain through them must still end at a trusted root."""

    @property
    def certificates(self) -> Chain:
        return (*self.anchors, *self.intermediates)

    @property
    def allows_partial_chain(self) -> bool:
        """Whether the rule trusts a certificate that is not a root.

        OpenSSL then takes everything in its store for an anchor, so nothing fetched may be added.
        """
        return any(each.subject != each.issuer for each in self.anchors)

    def add_to(self, context: SSL.Context) -> crypto.X509Store:
        store = context.get_cert_store()
        assert store is not None
        for each in self.certificates:
            store.add_cert(crypto.X509.from_cryptography(each))
        if self.allows_partial_chain:
            store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
        return store

    def find_intermediates(self, leaf: x509.Certificate, candidates: Chain) -> Chain:
        """Return the candidates that lead from the leaf to a trusted root, or raise."""
        context = SSL.Context(SSL.TLS_CLIENT_METHOD)
        context.set_default_verify_paths()
        first, *untrusted = map(crypto.X509.from_cryptography, (leaf, *candidates))
        try:
            path = crypto.X509StoreContext(self.add_to(context), first, untrusted)
            return [each.to_cryptography() for each in path.get_verified_chain()[1:-1]]
        except crypto.X509StoreContextError as error:
            raise UntrustedCertificateError(self.host, error.errors[0]) from None

    def names_host(self, leaf: x509.Certificate) -> bool:
        is_address = literal_address(self.host) is not None
        verify = verify_certificate_ip_address if is_address else verify_certificate_hostname
        with suppress(VerificationError, CertificateError, ValueError):
            if any(isinstance(each.value, x509.SubjectAlternativeName) for each in leaf.extensions):
                verify(leaf, self.host)
                return True
            # Many self-signed certificates list no names. The rule then says whose it is.
            common_names = leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
            return leaf in self.anchors or self.host in (each.value for each in common_names)
        return False


class TrustStore:
    """Gives each host's Trust, from the current rules and the intermediates found so far."""

    def __init__(self, config: CrawlConfig) -> None:
        self._config = config
        self._completed: dict[str, Trust] = {}

    def trust_for(self, host: str) -> Trust:
        host = host.lower().rstrip(".")
        anchors = _anchors_in(self._config.rules.trusted_for(host))
        completed = self._completed.get(host)
        return completed if completed and completed.anchors == anchors else Trust(host, anchors)

    def remember(self, trust: Trust, intermediates: Chain) -> None:
        if len(self._completed) >= MAX_HOSTS:
            self._completed.clear()
        both = dict.fromkeys((*trust.intermediates, *intermediates))  # a host may have many servers
        self._completed[trust.host] = Trust(trust.host, trust.anchors, tuple(both))


@lru_cache(maxsize=64)
def _anchors_in(pem: str) -> Chain:
    return tuple(certificates_in(pem)) if pem else ()
