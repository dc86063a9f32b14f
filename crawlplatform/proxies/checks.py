"""Asks a proxy whether it works. Each check blocks, and returns what is wrong or nothing."""

import http.client
import socket
from contextlib import closing
from urllib.parse import urlsplit

from crawlplatform.rules.proxy import Proxy

TIMEOUT_SECONDS = 5.0
NO_CONNECTION = "it takes no connection"
BAD_LOGIN = "it refuses the login"


def check_connection(proxy: Proxy) -> str:
    try:
        socket.create_connection((proxy.host, proxy.port), TIMEOUT_SECONDS).close()
    except OSError as error:
        return f"{NO_CONNECTION} ({error.strerror or 'timed out'})"
    return ""


def check_answer(proxy: Proxy) -> str:
    """With a request that is for the proxy itself, so that no site sees it. Any answer will do."""
    return check_connection(proxy) or _complaint(_ask(proxy, "OPTIONS", "*"), worst=599)


def check_url(proxy: Proxy, url: str) -> str:
    return check_connection(proxy) or _complaint(_ask(proxy, "GET", url), worst=399)


def _complaint(status: int | None, *, worst: int) -> str:
    if status is None:
        return "it does not answer"
    if status in (401, 407):  # tinyproxy answers a wrong password with the former
        return BAD_LOGIN
    return f"the check's URL gives HTTP {status} through it" if status > worst else ""


def _ask(proxy: Proxy, method: str, target: str) -> int | None:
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
