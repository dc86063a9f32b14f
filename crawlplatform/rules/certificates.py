"""Validates the certificates that a domain's rule trusts."""

import ssl
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

NOT_PEM = "this is not a certificate in PEM form, which starts with -----BEGIN CERTIFICATE-----"


def certificates_in(pem: str) -> "list[Certificate]":
    from cryptography import x509  # slow to import, and few rules have a certificate

    try:
        return x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        raise ValueError(NOT_PEM) from None


def summarize(pem: str) -> list[str]:
    """Name each certificate for a person."""
    return [
        f"{each.subject.rfc4514_string()}, until {each.not_valid_after_utc:%Y-%m-%d}"
        for each in certificates_in(pem)
    ]


def pem_in_file(content: bytes) -> str:
    """Accept a DER file too, which is how Windows exports a certificate."""
    is_der = content.startswith(b"\x30\x82")
    return normalize_pem(ssl.DER_cert_to_PEM_cert(content) if is_der else content.decode("latin-1"))


def normalize_pem(pem: str) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding

    if "PRIVATE KEY" in pem:
        raise ValueError("this has a private key; give only the certificate")
    unindented = "\n".join(line.strip() for line in pem.splitlines())
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates_in(unindented))
