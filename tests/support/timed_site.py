"""A site that takes each request's time of arrival from the kernel, as a packet capture would.

A thread's own reading of the clock is late on a busy machine, and shortens the next gap.
"""

import socket
import ssl
import struct
import sys
import time

from tests.support.sites import Handler, Site

SO_TIMESTAMP = 29  # on Linux. Elsewhere, the handler reads the clock itself.
TIMEVAL = struct.Struct("@ll")


class TimedSite(Site):
    """It keeps connections open. ``before_handshake`` is called for each new one."""

    def __init__(self, host="127.0.0.1", *, https=False):
        super().__init__(host, https=https)
        self.RequestHandlerClass = TimedHandler
        self.before_handshake = lambda: None
        self.arrivals = []
        if sys.platform == "linux":
            self.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)

    def times(self):
        return sorted(self.arrivals)


class TimedHandler(Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.before_handshake()
        if isinstance(self.connection, ssl.SSLSocket):
            self.connection.do_handshake()
        super().handle()

    def handle_one_request(self):
        space = socket.CMSG_SPACE(TIMEVAL.size)
        _, stamps, *_ = socket.socket.recvmsg(self.connection, 1, space, socket.MSG_PEEK)
        self.arrived_at = time.time()
        for _, _, stamp in stamps:
            seconds, microseconds = TIMEVAL.unpack(stamp)
            self.arrived_at = seconds + microseconds / 1e6
        super().handle_one_request()

    def do_GET(self):  # noqa: N802
        self.server.arrivals.append(self.arrived_at)
        super().do_GET()
