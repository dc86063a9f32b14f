"""Listening, with errors that a person can act on."""

import os
import socket

from crawlplatform.errors import ConflictError


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ConflictError(
            f"cannot listen on {host} port {port} ({cause}); choose another with --port"
        ) from None
    # Accepted connections inherit this. Without it a reply sent in two writes waits for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def free_port(host: str, preferred: int = 0) -> int:
    try:
        listener = listen(host, preferred if preferred < 2**16 else 0)
    except ConflictError:
        listener = listen(host, 0)
    with listener:
        return int(listener.getsockname()[1])


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
