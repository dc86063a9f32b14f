"""What the practice sites have in common: a server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HTML = "text/html; charset=utf-8"


class PracticeSite(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Clerk)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def page(self, path: str, query: dict[str, str]) -> tuple[str, str] | None:
        """The type and the text of a page, if there is one."""
        raise NotImplementedError

    def open(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def run(self, name: str) -> None:
        print(f"The practice {name} is at {self.url}. Ctrl-C closes it.")
        try:
            self.serve_forever()
        except KeyboardInterrupt:
            self.server_close()


class Clerk(BaseHTTPRequestHandler):
    server: PracticeSite

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        page = self.server.page(url.path, dict(parse_qsl(url.query)))
        kind, text = page or (HTML, "<!doctype html><title>Not found</title><h1>Not found</h1>")
        self.send_response(200 if page else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object, **__: object) -> None:
        pass
