"""A web site that answers with exactly the bytes that a test gives it."""

import socket
import struct
import threading
import time
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

from tests.support.ports import UnusedAddress

NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
RESET = object()
"""As the last part of a reply, this resets the connection."""


class RawSite(UnusedAddress, ThreadingTCPServer):
    """``replies`` maps a request's target to bytes, or to parts that are sent one by one.

    It may also map it to a function that takes the request's head and returns either.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host="127.0.0.1", *, tls=None):
        super().__init__((host, 0), RawHandler)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.replies = {}
        self.default = NOT_FOUND
        self.requests = []
        """The target and the head of each request."""
        self.peers = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def targets(self):
        return [target for target, _ in self.requests]

    def handle_error(self, *_):
        """Ignore errors, because clients hang up on the replies that they refuse."""

    def close(self):
        self.shutdown()
        self.server_close()


class RawHandler(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        head = b""
        while (line := self.rfile.readline()).strip():
            head += line
        target = head.split(b" ")[1].decode("latin-1")
        self.server.requests.append((target, head))
        self.server.peers.append(self.client_address[0])
        reply = self.server.replies.get(target, self.server.default)
        reply = reply(head) if callable(reply) else reply
        with suppress(OSError):
            for part in [reply] if isinstance(reply, bytes) else reply:
                self._send(part)

    def _send(self, part):
        if part is RESET:
            time.sleep(0.3)  # a reset discards what the client has not read yet
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        else:
            self.wfile.write(part)


def ok(body, *headers, status=b"200 OK", content_type=b"text/html"):
    """Return a well-formed reply with these further header lines."""
    lines = [b"HTTP/1.1 " + status, b"Content-Type: " + content_type, *headers]
    lines += [b"Content-Length: %d" % len(body), b"Connection: close"]
    return b"\r\n".join([*lines, b"", body])
