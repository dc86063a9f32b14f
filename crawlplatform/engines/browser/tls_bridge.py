"""Lets the browser reach a host whose certificate only the platform trusts.

Chromium cannot be told to trust a certificate for one domain. So for such a host the local proxy
ends the TLS connection itself: it verifies the site as the HTTP client would, and shows Chromium a
certificate whose key exists only in this process. Other hosts' connections pass through untouched.
"""

import asyncio
import base64
import hashlib
import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from crawlplatform.download.trust import Fault, Trust, TrustStore, UntrustedCertificateError


class TlsBridge:
    def __init__(self, store: TrustStore) -> None:
        self._store = store
        self._key = ec.generate_private_key(ec.SECP256R1())

    @property
    def chromium_flag(self) -> str:
        """The flag that makes Chromium accept the bridge's key."""
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        digest = hashlib.sha256(self._key.public_key().public_bytes(Encoding.DER, form)).digest()
        return f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"

    def is_needed_for(self, host: str) -> bool:
        return bool(self._store.trust_for(host).certificates)

    async def secure_site(self, site: asyncio.StreamWriter, host: str) -> None:
        trust = self._store.trust_for(host)
        try:
            await site.start_tls(_client_context(trust), server_hostname=trust.host)
        except ssl.SSLCertVerificationError as error:
            raise UntrustedCertificateError(trust.host, error.verify_code) from None
        leaf = site.get_extra_info("ssl_object").getpeercert(binary_form=True)
        if not trust.names_host(x509.load_der_x509_certificate(leaf)):
            raise UntrustedCertificateError(trust.host, Fault.WRONG_NAME)

    async def secure_browser(self, browser: asyncio.StreamWriter) -> None:
        await browser.start_tls(self._server_context)

    @cached_property
    def _server_context(self) -> ssl.SSLContext:
        name, now = x509.Name.from_rfc4514_string("CN=crawlplatform"), datetime.now(UTC)
        certificate = x509.CertificateBuilder(
            name, name, self._key.public_key(), 1, now, now + timedelta(days=365)
        ).sign(self._key, hashes.SHA256())
        # The ssl module reads a key only from a file, so the file is encrypted.
        password = secrets.token_hex().encode()
        encryption = serialization.BestAvailableEncryption(password)
        key = self._key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "key")).write_bytes(key + certificate.public_bytes(Encoding.PEM))
            context.load_cert_chain(path, password=password)
        return context


@lru_cache(maxsize=32)  # loading the system's authorities is slow
def _client_context(trust: Trust) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False  # Trust.names_host does it, by the HTTP client's rules
    context.load_default_certs()
    added = b"".join(each.public_bytes(Encoding.DER) for each in trust.certificates)
    context.load_verify_locations(cadata=added)
    if trust.allows_partial_chain:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
