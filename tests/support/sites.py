"""A web site whose pages each test defines."""

import ssl
import tempfile
import threading
import time
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.ports import UnusedAddress


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


def page(title, *links):
    anchors = "".join(f'<a href="{link}">link</a>' for link in links)
    return Reply(f"<html><title>{title}</title><body>{anchors}</body></html>")


def redirect(to):
    return Reply(status=302, headers={"Location": to})


def scripted(script, *, status=200):
    """Return a page that is empty until ``script`` calls ``show(title, ...links)``."""
    show = """function show(title, ...links) {
        document.title = title;
        app.innerHTML = `<h1>${title}</h1>` + links.map(to => `<a href="${to}">link</a>`).join("");
    }"""
    return Reply(f'<html><body><div id="app"></div><script>{show}; {script}</script>', status)


def self_signed():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.write(builder.sign(key, SHA256()).public_bytes(Encoding.PEM))
        context.load_cert_chain(file.name)
    return context


def sitemap(*urls):
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return Reply(f"<urlset>{entries}</urlset>", headers={"Content-Type": "application/xml"})


class Site(UnusedAddress, ThreadingHTTPServer):
    """``pages`` maps a path, with its query, to a Reply or to a function that returns one."""

    request_queue_size = 128

    def __init__(self, host="127.0.0.1", *, https=False):
        super().__init__((host, 0), Handler)
        self.url = f"{'https' if https else 'http'}://{host}:{self.server_address[1]}"
        if https:
            self.socket = self_signed().wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.peers = []
        """The client address of each request."""
        self.current = threading.local()
        """A page's function reads its request's ``headers``, ``body`` and ``peer`` from here."""
        self.pages = {}
        self.etag_of = None
        """A function of a page's body. With it, the site sends ETags and answers 304."""
        self.not_modified = []
        """The path of each request that got a 304."""
        self.hits = []
        """The path, headers and arrival time of each request."""
        self.opened = threading.Event()
        """Pages that should hang wait for this event. It is set when the site closes."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def paths(self):
        return [path for path, _, _ in self.hits]

    def headers_of(self, path):
        return [headers for each, headers, _ in self.hits if each == path]

    def handle_error(self, *_):
        """Ignore errors, because a browser drops connections that it opened in advance."""

    def times(self):
        return sorted(time for _, _, time in self.hits)

    def busiest_second(self):
        times = self.times()
        return max(bisect_right(times, time + 1) - index for index, time in enumerate(times))

    def fill(self, count, reply=None):
        """Add pages /0, /1... that have no links."""
        self.pages |= {f"/{number}": reply or page(number) for number in range(count)}

    def web(self, count, *, seconds=0):
        """Add pages /0, /1... as a tree with cross links and back links. Return their titles."""
        for number in range(count):
            links = [*range(4 * number + 1, min(4 * number + 5, count)), number * 7 % count, 0]
            reply = page(number, *(f"/{link}" for link in links))
            self.pages[f"/{number}"] = lambda reply=reply: time.sleep(seconds) or reply
        return sorted(map(str, range(count)))

    def chain(self, length, *, gate_at=None):
        """Add pages /0, /1... that each link to the next, and return the first URL.

        Page number ``gate_at`` hangs until ``opened`` is set.
        """
        for number in range(length):
            following = [f"/{number + 1}"] if number + 1 < length else []
            self.pages[f"/{number}"] = page(number, *following)
        if gate_at is not None:
            reply = self.pages[f"/{gate_at}"]
            self.pages[f"/{gate_at}"] = lambda: self.opened.wait() and reply
        return f"{self.url}/0"

    def close(self):
        self.opened.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits.append((self.path, self.headers, time.monotonic()))
        self.server.peers.append(self.client_address[0])
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        vars(self.server.current).update(
            headers=self.headers, body=sent, peer=self.client_address[0]
        )
        reply = self.server.pages.get(self.path, Reply("no such page", 404))
        self.send_reply(reply() if callable(reply) else reply)

    def send_reply(self, reply):
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        headers = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body)}
        if self.server.etag_of and reply.status == 200:
            headers["ETag"] = f'"{self.server.etag_of(body)}"'
            if self.headers["If-None-Match"] == headers["ETag"]:
                self.server.not_modified.append(self.path)
                reply, body, headers = Reply(status=304), b"", {"ETag": headers["ETag"]}
        with suppress(OSError):  # the crawler may have been killed
            self.send_response(reply.status)
            for name, value in (headers | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
