"""Serves a site at every loopback address: a tree of PAGES pages that each take SECONDS.

python -m benchmarks.generated_sites PORT PAGES SECONDS [CERTIFICATE]

With a PEM file that has a key and its chain, it speaks TLS.
"""

import asyncio
import resource
import socket
import ssl
import sys
from functools import lru_cache, partial

import uvloop

from tests.support.cluster import ROOT, clean_environment
from tests.support.servers import Server

IDLE_SECONDS = 75  # nginx's default keep-alive timeout
FILLER = "<p>" + "Some words about this page. " * 10 + "</p>"


class GeneratedSites(Server):
    account = {}
    env = clean_environment(PYTHONPATH=ROOT)

    def __init__(self, pages, seconds, certificate=""):
        self.arguments = [str(pages), str(seconds), str(certificate)]

    def command(self):
        return [sys.executable, "-m", __name__, str(self.port), *self.arguments]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()


class HttpConnection(asyncio.Protocol):
    def __init__(self, pages, seconds):
        self.pages, self.seconds, self.loop = pages, seconds, asyncio.get_running_loop()

    def connection_made(self, transport):
        self.transport, self.idle = transport, self.loop.call_later(IDLE_SECONDS, transport.close)

    def connection_lost(self, error):
        self.idle.cancel()

    def data_received(self, data):
        self.idle.cancel()
        self.idle = self.loop.call_later(IDLE_SECONDS, self.transport.close)
        self.loop.call_later(self.seconds, self.answer, data.split(b" ", 2)[1].decode())

    def answer(self, path):
        number = path[1:] or "0"
        body = page(int(number), self.pages) if number.isdecimal() else ""
        status = "200 OK" if body else "404 No"
        head = f"HTTP/1.1 {status}\r\nContent-Type: text/html; charset=utf-8\r\n"
        if not self.transport.is_closing():
            self.transport.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())


@lru_cache
def page(number, pages):
    children = range(4 * number + 1, min(4 * number + 5, pages))
    others = [(number * 7 + step) % pages for step in range(1, 9)]
    targets = [*children, *others, *range(min(10, pages))] * 3
    links = "".join(f'<a href="/{each or ""}">Page {each}</a>' for each in targets)
    return f"<html><head><title>Page {number}</title></head><body>{FILLER * 60}{links}"


def tls_context(certificate):
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
    return context


async def serve(port, pages, seconds, certificate=""):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")  # every loopback address
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("", int(port)))
    protocol = partial(HttpConnection, int(pages), float(seconds))
    tls, loop = tls_context(certificate) if certificate else None, asyncio.get_running_loop()
    server = await loop.create_server(protocol, sock=listener, backlog=4096, ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
