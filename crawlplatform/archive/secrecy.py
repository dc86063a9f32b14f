"""Keeps credentials out of the archive, in a way that leaves requests recognisable.

A token becomes a short digest, so two pages that differ only by one stay apart. A password could
be guessed from its digest, and leaves no trace. Concealing twice changes nothing.
"""

import re
from collections.abc import Iterable
from hashlib import blake2b

from crawlplatform.masking import LOGIN, MASK, mask_own

PASSWORD = re.compile(r"(?<![a-z])(pass|pwd)(?![a-z])|passw(or)?d|passphrase")
# Whole words, or "keyword" and "author" would be lost too.
TOKEN = re.compile(
    r"(?<![a-z])((api|access)?key|auth|authorization|cookie|credential|sid|sig|signature)(?![a-z])"
    r"|secret|token|sess(ion)?_?id|session$"
)
PARAMETER = re.compile(r"(?:^|(?<=[?&;#]))([^=&;#?/\s]{1,100})=([^&;#>\s]*)")
# In a form, in JSON, and in a multipart form.
PASSWORD_IN_BODY = re.compile(
    rb"""(pass(?:w(?:or)?d|phrase)?|pwd)(?:(?:%5D|\])?=[^&]*|"\s*:\s*"(?:[^"\\]|\\.)*"|"\r\n\r\n.*)""",
    re.IGNORECASE,
)
DROPPED_HEADERS = {"set-cookie", "set-cookie2"}


def is_secret(name: str) -> bool:
    return _concealed(name, "?") != "?"


def conceal_url(url: str) -> str:
    return PARAMETER.sub(
        lambda pair: f"{pair[1]}={_concealed(*pair.groups())}", LOGIN.sub("", url, 1)
    )


def conceal_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Any may hold a URL, as Location and Link do."""
    kept = ((name, value) for name, value in headers if name.lower() not in DROPPED_HEADERS)
    return [(name, conceal_url(_concealed(name, value))) for name, value in kept]


def without_passwords(body: bytes) -> bytes:
    return PASSWORD_IN_BODY.sub(rb"\1", body)


def _concealed(name: str, value: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|%5[BD]", "_", name).lower()
    if PASSWORD.search(words) or mask_own(value) == MASK:
        return MASK
    if TOKEN.search(words) and not value.startswith(MASK):
        return MASK + blake2b(value.encode(errors="replace"), digest_size=5).hexdigest()
    return value
