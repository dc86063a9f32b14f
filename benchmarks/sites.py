"""Static sites for the speed benchmark, served by nginx."""

import random
import socket

from tests.support.servers import Server, program

WORDS = ["copper", "kettle", "linen", "oak", "lamp", "travel", "wool", "steel", "garden", "glass"]
CONFIG = """
daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off; sendfile on; keepalive_requests 1000000; charset utf-8;
    types {{ text/html html; text/plain txt; text/css css; text/javascript js; }}
    default_type application/octet-stream;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen 127.0.0.1:{port}; root {root}; }}
}}
"""


class StaticSite(Server):
    """Serves the files in a folder."""

    account = {}

    def __init__(self, root):
        self.root = root

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/index.html"

    def initialise(self):
        config = CONFIG.format(port=self.port, root=self.root or self.folder)
        (self.folder / "conf").write_text(config)

    def command(self):
        return [program("nginx"), "-e", "stderr", "-p", self.folder, "-c", "conf"]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()


class Shop(StaticSite):
    """Pages of about 20 KB with 60 links each: 20 in a menu, and 40 to other products."""

    def __init__(self, pages):
        super().__init__(None)
        self.pages = pages

    def initialise(self):
        super().initialise()
        (self.folder / "p").mkdir()
        (self.folder / "robots.txt").write_text("User-agent: *\nDisallow: /cart\n")
        rng = random.Random(1)
        prose = [f"<p>{' '.join(rng.choices(WORDS, k=38))}</p>" for _ in range(200)]
        for number in range(self.pages):
            children = range(4 * number + 1, min(4 * number + 5, self.pages))
            others = [*children, *rng.choices(range(self.pages), k=40 - len(children))]
            (self.folder / _path(number)).write_text(_page(number, others, rng.sample(prose, 55)))


def _path(number):
    return f"p/{number}.html" if number else "index.html"


def _page(number, others, prose):
    menu = "".join(f'<li><a href="/{_path(each)}">Range {each}</a></li>' for each in range(20))
    cards = "".join(
        f'<div class="card"><a class="name" href="/{_path(each)}">Product {each}</a>'
        f'<span class="price">${each % 90 + 9}.99</span></div>'
        for each in others
    )
    return (
        f"<!doctype html><html><head><title>Product {number}</title></head><body>"
        f"<nav><ul>{menu}</ul></nav><main><h1>Product {number}</h1>{''.join(prose)}</main>"
        f"<section>{cards}</section></body></html>"
    )
