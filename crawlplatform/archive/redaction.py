"""Keeps credentials out of the archive, in a way that leaves requests recognisable.

A token becomes a short digest, so URLs that differ only by a token stay distinct. A password could
be guessed from its digest, so it is only masked. Redacting twice changes nothing.
"""

import re
from collections.abc import Iterable
from hashlib import blake2b
from urllib.parse import unquote

from crawlplatform.masking import LOGIN, MASK, mask_job_secrets

PASSWORD = re.compile(r"(?<![a-z])pwd(?![a-z])|passw(or)?d|passphrase")
# These match whole words, or "keyword" and "author" would be redacted too.
TOKEN = re.compile(
    r"(?<![a-z])(auth|authorization|cookie|credential|jwt|pass|sid|sig|signature)(?![a-z])"
    r"|(api|access|app|client)[_-]?key|secret|token|sess(ion)?_?id|session$"
)
# These name a product as often as a credential, so the value decides.
AMBIGUOUS = re.compile(r"(?<![a-z])(key|code)(?![a-z])")
RANDOM = re.compile(
    r"(?=[a-zA-Z]*[0-9])(?=[0-9]*[a-zA-Z])[a-zA-Z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}"
)
ORIGIN = re.compile(r"https?://[^/?#]*")
PARAMETER = re.compile(r"(?:^|(?<=[?&;#]))([^=&;#?/\s]{1,100})=([^&;#>\s]*)")
# Matches a password in a URL-encoded form, in JSON, and in a multipart form.
PASSWORD_IN_BODY = re.compile(
    rb"""(\bpass|passw(?:or)?d|passphrase|pwd)(?:(?:%5D|\])?=[^&]*|"\s*:\s*"(?:[^"\\]|\\.)*"|"\r\n\r\n.*)""",
    re.IGNORECASE,
)
DROPPED_HEADERS = {"set-cookie", "set-cookie2"}


def is_secret(name: str) -> bool:
    return _redact_value(name, "?") != "?"


def redact_url(url: str) -> str:
    """The host is kept, even if it contains one of the job's secrets."""
    origin = ORIGIN.match(url := LOGIN.sub("", url, 1))
    rest = mask_job_secrets(url[(start := origin.end() if origin else 0) :])
    return url[:start] + PARAMETER.sub(
        lambda pair: f"{pair[1]}={_redact_value(*pair.groups())}", rest
    )


def redact_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Each value is also redacted as a URL, since any header may hold one, as Location does."""
    kept = ((name, value) for name, value in headers if name.lower() not in DROPPED_HEADERS)
    return [(name, redact_url(_redact_value(name, value))) for name, value in kept]


def without_passwords(body: bytes) -> bytes:
    return PASSWORD_IN_BODY.sub(rb"\1", body)


def _redact_value(name: str, value: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|%5[BD]", "_", name).lower()
    if PASSWORD.search(words):
        return MASK
    is_token = TOKEN.search(words) or (AMBIGUOUS.search(words) and RANDOM.search(value))
    if (is_token or _contains_secret_url(value)) and not value.startswith(MASK):
        return MASK + blake2b(value.encode(errors="replace"), digest_size=5).hexdigest()
    return value


def _contains_secret_url(value: str) -> bool:
    """Whether the value is an encoded URL with a secret, as a login's return address may be."""
    inner = unquote(value)
    return inner != value and "%" not in inner and "?" in inner and redact_url(inner) != inner
