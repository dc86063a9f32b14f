"""A connection to a test server on which a test sends and reads each part of a call by itself."""

import json
import socket
from dataclasses import dataclass
from http.client import parse_headers
from urllib.parse import urlsplit

from tests.support.waiting import MAX_WAIT_SECONDS


@dataclass
class Head:
    status: int
    headers: object


class RawConnection:
    def __init__(self, url):
        address = urlsplit(url)
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
        self.socket.settimeout(MAX_WAIT_SECONDS)
        self.socket.connect((address.hostname, address.port))
        self.replies = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.replies.close()
        self.socket.close()

    def send_head(self, route, token="", **headers):
        """``route`` is a method and a path. An underscore in a header's name stands for a dash."""
        headers |= {"Host": "test"} | ({"Authorization": f"Bearer {token}"} if token else {})
        lines = (f"{name.replace('_', '-')}: {value}" for name, value in headers.items())
        self.socket.sendall("\r\n".join([f"{route} HTTP/1.1", *lines, "", ""]).encode())
        return self

    def read_head(self):
        return Head(int(self.replies.readline().split()[1]), parse_headers(self.replies))

    def read_error(self):
        """Return the reply's head and its message."""
        head = self.read_head()
        return head, json.loads(self.replies.read(int(head.headers["Content-Length"])))["message"]

    def read_until_closed(self):
        """Return how many bytes came before the server closed the connection."""
        size = 0
        try:
            while data := self.replies.read1():
                size += len(data)
        except ConnectionResetError:
            pass
        return size
