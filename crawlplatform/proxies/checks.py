"""Checks whether a proxy works. Each check blocks, and returns the problem or an empty string."""

import http.client
import socket
from contextlib import closing
from urllib.parse import urlsplit

from crawlplatform.rules.proxy import Proxy

TIMEOUT_SECONDS = 5.0
# Health scores in Redis store these texts, and every version recognises a fault by them.
NO_CONNECTION = "it takes no connection"
BAD_LOGIN = "it refuses the login"


def check_connection(proxy: Proxy) -> str:
    try:
        socket.create_connection((proxy.host, proxy.port), TIMEOUT_SECONDS).close()
    except OSError as error:
        return f"{NO_CONNECTION} ({error.strerror or 'timed out'})"
    return ""


def check_response(proxy: Proxy) -> str:
    """Send a request to the proxy itself, so that no site sees it. Any status but a login error
    passes.
    """
    return check_connection(proxy) or _describe_status(
        _status_of(proxy, "OPTIONS", "*"), max_status=599
    )


def check_url(proxy: Proxy, url: str) -> str:
    return check_connection(proxy) or _describe_status(
        _status_of(proxy, "GET", url), max_status=399
    )


def _describe_status(status: int | None, *, max_status: int) -> str:
    if status is None:
        return "it does not answer"
    if status in (401, 407):  # tinyproxy answers a wrong password with 401
        return BAD_LOGIN
    return f"the check's URL gives HTTP {status} through it" if status > max_status else ""


def _status_of(proxy: Proxy, method: str, target: str) -> int | None:
    headers = {"Proxy-Authorization": proxy.authorization} if proxy.login else {}
    url = urlsplit(target)
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(kind(proxy.host, proxy.port, timeout=TIMEOUT_SECONDS)) as connection:
            if url.scheme == "https":
                connection.set_tunnel(url.hostname or "", url.port or 443, headers)
                target, headers = url._replace(scheme="", netloc="").geturl() or "/", {}
            connection.request(method, target, headers=headers)
            return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
