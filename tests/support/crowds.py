"""Crowds of callers of a test scheduler. Each crowd is one thread with an event loop.

    with crowds.url_callers(cluster.urls[0], cluster.token, f"{site.url}/0") as crowd:
        until(lambda: crowd.statuses[503])

A crowd also has ``start()`` and ``stop()``. Its callers connect again whenever they are refused or
disconnected, so a crowd outlasts a restart of the scheduler.
"""

import asyncio
import json
import socket
import threading
from collections import Counter
from contextlib import closing
from itertools import count
from urllib.parse import urlsplit

RECONNECT_SECONDS = 1


class Crowd:
    """``size`` callers, who each repeat ``await behaviour(connection)`` until they are stopped.

    Polite callers wait as long as a refusal's Retry-After says. Others call again at once.
    """

    def __init__(self, url, token, size, behaviour, *, polite=True):
        self.address, self.token, self.size, self.polite = urlsplit(url), token, size, polite
        self.statuses = Counter()
        """How many replies had each status."""
        self.refusals = Counter()
        """How many replies with a Retry-After had each message."""
        self.disconnections = 0
        self._behaviour = behaviour
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def start(self):
        self._thread.start()
        return self

    def stop(self):
        """Close every connection, whatever it is in the middle of."""
        self._stopping.set()
        self._thread.join()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    async def _run(self):
        async with asyncio.TaskGroup() as group:
            callers = [group.create_task(self._keep_calling()) for _ in range(self.size)]
            while not self._stopping.is_set():
                await asyncio.sleep(0.05)
            for caller in callers:
                caller.cancel()

    async def _keep_calling(self):
        while True:
            try:
                with closing(Connection(self)) as connection:
                    await connection.open()
                    while True:
                        await self._behaviour(connection)
            except (OSError, EOFError):
                self.disconnections += 1
                await asyncio.sleep(RECONNECT_SECONDS)


class Connection:
    """As much of an HTTP client as it takes to stop in the middle of a request or a reply."""

    def __init__(self, crowd):
        self._crowd, self._socket = crowd, socket.socket()
        self._reader = self._writer = None
        self._headers = {}

    async def open(self):
        # With a small buffer, the scheduler soon notices that a caller has stopped reading.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
        self._socket.setblocking(False)
        address = (self._crowd.address.hostname, self._crowd.address.port)
        await asyncio.get_running_loop().sock_connect(self._socket, address)
        self._reader, self._writer = await asyncio.open_connection(sock=self._socket)

    def close(self):
        if self._writer:
            self._writer.transport.abort()
        else:
            self._socket.close()

    def send(self, method, path, body=b"", *, length=None):
        """Send a request. Its body is unfinished if ``length`` is more than the body's."""
        token = self._crowd.token
        lines = [
            f"{method} {path} HTTP/1.1",
            f"Host: {self._crowd.address.netloc}",
            *([f"Authorization: Bearer {token}"] if token else []),
            "Content-Type: application/json",
            f"Content-Length: {length or len(body)}",
        ]
        self._writer.write("\r\n".join([*lines, "", ""]).encode() + body)

    async def read_head(self):
        """Return whether the call succeeded. The reply to one that failed is read to its end."""
        first, *lines = (await self._reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
        self._headers = dict(line.split(": ", 1) for line in lines if line)
        status = int(first.split()[1])
        self._crowd.statuses[status] += 1
        if status < 300:
            return True
        body = await self.read_body()
        if seconds := self._headers.get("retry-after"):
            self._crowd.refusals[json.loads(body)["message"]] += 1
        if self._crowd.polite:
            await asyncio.sleep(int(seconds or RECONNECT_SECONDS))
        return False

    async def read_body(self):
        """Return the body, unless it is a stream, which is discarded."""
        if self._headers.get("transfer-encoding") != "chunked":
            return await self._reader.readexactly(int(self._headers.get("content-length", 0)))
        while size := int(await self._reader.readuntil(b"\r\n"), 16):
            await self._reader.readexactly(size + 2)
        await self._reader.readexactly(2)
        return b""

    async def call(self, method, path, body=b""):
        """Return the reply's body, or None if the call failed."""
        self.send(method, path, body)
        return await self.read_body() if await self.read_head() else None


def url_callers(url, token, page_url, size=1000, *, polite=True):
    """Each caller posts ``page_url`` to /crawl, and then asks for its status five times."""
    numbers = count()

    async def crawl(connection):
        request = json.dumps({"url": f"{page_url}?{next(numbers)}"}).encode()
        if reply := await connection.call("POST", "/crawl", request):
            for _ in range(5):
                await connection.call("GET", f"/status/{json.loads(reply)['id']}")

    return Crowd(url, token, size, crawl, polite=polite)


def readers(url, token, path, size=1000, *, polite=True):
    """Each caller reads ``path`` to its end, again and again."""
    return Crowd(url, token, size, lambda each: each.call("GET", path), polite=polite)


def log_followers(url, token, job_id, size=200):
    return readers(url, token, f"/api/jobs/{job_id}/log?follow=true", size)


def stalled_readers(url, token, path, size=300):
    """Each caller stops reading after the reply's head. The body should have 8MB or more."""

    async def stall(connection):
        connection.send("GET", path)
        if await connection.read_head():
            await asyncio.Future()

    return Crowd(url, token, size, stall)


def stalled_senders(url, token, path="/api/jobs", size=300, *, method="POST", length=1000):
    """Each caller sends the first byte of a body of ``length`` bytes, and waits for a reply."""

    async def stall(connection):
        connection.send(method, path, b"{", length=length)
        await connection.read_head()
        raise EOFError  # the unfinished request has made the connection useless

    return Crowd(url, token, size, stall)
