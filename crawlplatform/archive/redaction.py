"""Keeps credentials out of the archive, in a way that leaves requests recognisable.

A token becomes a short digest, so two pages that differ only by one stay apart. A password could
be guessed from its digest, and leaves no trace. Concealing twice changes nothing.
"""

import re
from collections.abc import Iterable
from hashlib import blake2b
from urllib.parse import unquote

from crawlplatform.masking import LOGIN, MASK, mask_own

PASSWORD = re.compile(r"(?<![a-z])pwd(?![a-z])|passw(or)?d|passphrase")
# Whole words, or "keyword" and "author" would be lost too.
TOKEN = re.compile(
    r"(?<![a-z])(auth|authorization|cookie|credential|jwt|pass|sid|sig|signature)(?![a-z])"
    r"|(api|access|app|client)[_-]?key|secret|token|sess(ion)?_?id|session$"
)
# These name a product as often as a credential, so the value decides.
EITHER = re.compile(r"(?<![a-z])(key|code)(?![a-z])")
RANDOM = re.compile(
    r"(?=[a-zA-Z]*[0-9])(?=[0-9]*[a-zA-Z])[a-zA-Z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}"
)
ORIGIN = re.compile(r"https?://[^/?#]*")
PARAMETER = re.compile(r"(?:^|(?<=[?&;#]))([^=&;#?/\s]{1,100})=([^&;#>\s]*)")
# In a form, in JSON, and in a multipart form.
PASSWORD_IN_BODY = re.compile(
    rb"""(\bpass|passw(?:or)?d|passphrase|pwd)(?:(?:%5D|\])?=[^&]*|"\s*:\s*"(?:[^"\\]|\\.)*"|"\r\n\r\n.*)""",
    re.IGNORECASE,
)
DROPPED_HEADERS = {"set-cookie", "set-cookie2"}


def is_secret(name: str) -> bool:
    return _concealed(name, "?") != "?"


def conceal_url(url: str) -> str:
    """The host stays, even if the job has a secret that is a part of it."""
    origin = ORIGIN.match(url := LOGIN.sub("", url, 1))
    rest = mask_own(url[(start := origin.end() if origin else 0) :])
    return url[:start] + PARAMETER.sub(lambda pair: f"{pair[1]}={_concealed(*pair.groups())}", rest)


def conceal_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Any may hold a URL, as Location and Link do."""
    kept = ((name, value) for name, value in headers if name.lower() not in DROPPED_HEADERS)
    return [(name, conceal_url(_concealed(name, value))) for name, value in kept]


def without_passwords(body: bytes) -> bytes:
    return PASSWORD_IN_BODY.sub(rb"\1", body)


def _concealed(name: str, value: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|%5[BD]", "_", name).lower()
    if PASSWORD.search(words):
        return MASK
    is_token = TOKEN.search(words) or (EITHER.search(words) and RANDOM.search(value))
    if (is_token or _holds_a_secret_url(value)) and not value.startswith(MASK):
        return MASK + blake2b(value.encode(errors="replace"), digest_size=5).hexdigest()
    return value


def _holds_a_secret_url(value: str) -> bool:
    """As the address to return to after a login may."""
    inner = unquote(value)
    return inner != value and "%" not in inner and "?" in inner and conceal_url(inner) != inner
