"""Opens listening sockets, with clear errors, and works out the addresses that reach them."""

import os
import socket
from contextlib import suppress

from crawlplatform.errors import ConflictError

MAX_OPEN_FILES = 65_536
MAX_CONNECTIONS = 10_000
WILDCARD_HOSTS = ("0.0.0.0", "::")
# These addresses are reserved for documentation, so they are reached by the default route.
PROBE_ADDRESSES = {socket.AF_INET: "192.0.2.1", socket.AF_INET6: "2001:db8::1"}


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket. Port 0 chooses any free port."""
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


def allow_many_sockets() -> None:
    """Raise the limit on open files, for this process and its children.

    The usual 1,024 are too few for a broad crawl, or for a scheduler with many nodes.
    """
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def max_connections() -> int:
    """How many connections a server may keep, so that it has files left for its other work."""
    with suppress(ImportError):
        import resource

        if (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) >= 0:
            return min(soft * 3 // 4, MAX_CONNECTIONS)
    return MAX_CONNECTIONS


def free_port(host: str, preferred: int = 0) -> int:
    try:
        listener = listen(host, preferred if preferred < 2**16 else 0)
    except ConflictError:
        listener = listen(host, 0)
    with listener:
        return int(listener.getsockname()[1])


def public_host(host: str, towards: str = "") -> str:
    """Return the address at which other machines reach a server that listens on ``host``."""
    if host not in WILDCARD_HOSTS:
        return host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            # Connecting a UDP socket chooses a route, and sends nothing.
            probe.connect((towards or PROBE_ADDRESSES[family], 9))
            return str(probe.getsockname()[0])
    except OSError:
        return socket.gethostname()


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
