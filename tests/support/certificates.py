"""Certificate authorities and sites' certificates, made for one test."""

import ssl
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from crawlplatform.addresses import literal_address


@dataclass
class Identity:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def pem(self):
        return self.certificate.public_bytes(Encoding.PEM).decode()

    @property
    def der(self):
        return self.certificate.public_bytes(Encoding.DER)

    @property
    def key_pem(self):
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    def server_context(self, *chain):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile("w") as file:
            file.write("".join([self.key_pem, self.pem, *(each.pem for each in chain)]))
            file.flush()
            context.load_cert_chain(file.name)
        return context


def authority(name, issuer=None, *, issuer_url=None):
    return _issue(name, issuer, issuer_url, [x509.BasicConstraints(ca=True, path_length=None)])


def site_certificate(host, issuer=None, *, issuer_url=None, expired=False, lists_name=True):
    """Without an issuer, the certificate is self-signed."""
    address = literal_address(host)
    name = x509.IPAddress(address) if address else x509.DNSName(host)
    extensions = [x509.SubjectAlternativeName([name])] if lists_name else []
    return _issue(host, issuer, issuer_url, extensions, days=-1 if expired else 30)


def _issue(name, issuer, issuer_url, extensions, days=30):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=2),
        now + timedelta(days=days),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    if issuer_url:
        place = x509.AccessDescription(
            x509.OID_CA_ISSUERS, x509.UniformResourceIdentifier(issuer_url)
        )
        builder = builder.add_extension(x509.AuthorityInformationAccess([place]), critical=False)
    return Identity(key, builder.sign(issuer.key if issuer else key, SHA256()))
