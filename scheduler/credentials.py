"""Reads the token of an HTTP request, for both the scheduler and the nodes."""

import base64
from collections.abc import Callable

from crawlplatform.errors import ForbiddenError, UnauthorizedError

CHALLENGE = 'Basic realm="crawlplatform: any user name, with a token as the password"'


def token_of(method: str, header: Callable[[str], str | None]) -> str:
    if method not in ("GET", "HEAD") and is_cross_site(header):
        raise ForbiddenError("a page of another site made this call, so it is refused")
    scheme, _, value = (header("authorization") or "").strip().partition(" ")
    token = {"bearer": value.strip(), "basic": _password(value)}.get(scheme.lower())
    if not token or not (token.isascii() and token.isprintable()):
        raise UnauthorizedError(
            "a token is needed: send Authorization: Bearer TOKEN, or give it as the Basic password"
        )
    return token


def _password(encoded: str) -> str:
    try:
        return base64.b64decode(encoded).decode().partition(":")[2]
    except ValueError:
        return ""


def is_cross_site(header: Callable[[str], str | None]) -> bool:
    """Detect a CSRF: a logged-in browser sends the Basic password with any site's forms."""
    if site := header("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = header("origin")
    return origin is not None and origin.partition("://")[2] != header("host")
