"""The base class of the practice sites: an HTTP server on loopback."""

import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HTML = "text/html; charset=utf-8"


@dataclass(frozen=True)
class Request:
    path: str
    query: dict[str, str]
    form: dict[str, str]
    cookie: str


@dataclass(frozen=True)
class Reply:
    text: str
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class PracticeSite(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def page(self, path: str, query: dict[str, str]) -> tuple[str, str] | None:
        """Return a page's content type and text, or None if there is no such page."""
        raise NotImplementedError

    def respond(self, request: Request) -> Reply:
        if page := self.page(request.path, request.query):
            return Reply(page[1], headers={"Content-Type": page[0]})
        return Reply("<!doctype html><title>Not found</title><h1>Not found</h1>", 404)

    def open(self) -> None:
        """Start serving in a background thread."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def run(self, name: str) -> None:
        """Serve in the foreground until Ctrl-C."""
        print(f"The practice {name} is at {self.url}. Ctrl-C stops it.")
        try:
            self.serve_forever()
        except KeyboardInterrupt:
            self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: PracticeSite

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        query, form = dict(parse_qsl(url.query)), dict(parse_qsl(sent))
        reply = self.server.respond(Request(url.path, query, form, self.headers.get("Cookie", "")))
        self.send_response(reply.status)
        for name, value in ({"Content-Type": HTML} | reply.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body := reply.text.encode())))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_: object, **__: object) -> None:
        pass
