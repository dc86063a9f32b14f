"""Resolves URLs as a browser does, by the WHATWG URL standard."""

import re
from urllib.parse import quote, urlsplit

from ada_url import join_url

NOT_ASCII = re.compile(r"[^\x00-\x7f]")
QUERY = re.compile(r"([^?#]*\?)([^#]*)")
SCHEME_AND_HOST = re.compile(r"\s*https?://[^/]", re.IGNORECASE)
NO_BASE = "about:blank"
# A declared base is cut to this length, since resolving each reference copies it.
MAX_BASE_LENGTH = 8192


def resolve(reference: str, base: str = NO_BASE, encoding: str = "utf-8") -> str:
    """Return the http or https URL that a reference leads to, or "" if it leads to none.

    ``encoding`` is that of the page that has the reference. A browser writes the query in it.
    """
    if not reference.isascii() and (parts := QUERY.match(reference)):
        query = NOT_ASCII.sub(lambda found: _escape(found[0], encoding), parts[2])
        reference = parts[1] + query + reference[parts.end() :]
    try:
        url = join_url(base, reference)
    except ValueError:
        return ""
    return url if url.startswith(("http://", "https://")) else ""


def check_url(url: str) -> str:
    """Return a user's URL as a browser would request it."""
    if not (SCHEME_AND_HOST.match(url) and (found := resolve(url)) and urlsplit(found).port != 0):
        raise ValueError(f"url must be an address such as https://example.com, not {url!r}")
    return found


def without_fragment(url: str) -> str:
    return url.partition("#")[0]


def _escape(character: str, encoding: str) -> str:
    codec = "utf-8" if encoding.startswith("utf-16") else encoding
    return quote(character.encode(codec, "xmlcharrefreplace"), safe="")
