"""Ports for servers that must come back at the same address after a restart."""

import os
import socket
from itertools import cycle

# These ports are below the system's ephemeral range, and each test process has its own block. So
# nothing else takes a port while its server is down.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw9").removeprefix("gw"))
_candidates = cycle(range(20_000 + _worker * 500, 20_500 + _worker * 500))


def spare_port():
    for port in _candidates:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise AssertionError
