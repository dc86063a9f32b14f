"""Ports for the tests' servers."""

import os
import socket
from itertools import cycle

# These ports are below the system's ephemeral range, and each test process has its own block. So
# nothing else takes a port while its server is down.
# Without xdist the pid picks the block, so that two runs at once seldom share one.
_worker = os.environ.get("PYTEST_XDIST_WORKER")
_block = int(_worker.removeprefix("gw")) if _worker else 8 + os.getpid() % 17
_candidates = cycle(range(20_000 + _block * 500, 20_500 + _block * 500))
_used_addresses = set()


def spare_port():
    """Return a port for a server that must come back at the same address after a restart."""
    for port in _candidates:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise AssertionError


class UnusedAddress:
    """A mixin that binds a ``TCPServer`` to an address that no earlier one in this process had.

    The tests of a module share a cluster, which caches each site's robots.txt and responses. A site
    that the system gave the port of an earlier site would be crawled by the earlier site's rules.
    """

    def server_bind(self):
        any_port = self.server_address
        super().server_bind()
        while self.server_address in _used_addresses:
            self.socket.close()
            self.socket, self.server_address = socket.socket(self.address_family), any_port
            super().server_bind()
        _used_addresses.add(self.server_address)
