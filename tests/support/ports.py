"""Ports for servers that must come back at the same address after a restart."""

import os
import socket
from itertools import cycle

# These ports are below the system's ephemeral range, and each test process has its own block. So
# nothing else takes a port while its server is down.
# Without xdist the pid picks the block, so that two runs at once seldom share one.
_worker = os.environ.get("PYTEST_XDIST_WORKER")
_block = int(_worker.removeprefix("gw")) if _worker else 8 + os.getpid() % 17
_candidates = cycle(range(20_000 + _block * 500, 20_500 + _block * 500))


def spare_port():
    for port in _candidates:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise AssertionError
