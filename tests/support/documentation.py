"""A copy of Python's documentation that can be edited, served by nginx."""

import os
import shutil
import socket
import time

from deploy.install import PROGRAMS
from tests.support.servers import Server, program

CONFIG = """
daemon off; master_process off; user root; pid pid;
events {{}}
http {{
    log_format brief '$status $request_uri'; access_log requests brief;
    types {{ text/html html; }} gzip on;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen 127.0.0.1:{port}; root site; }}
}}
"""


class Documentation(Server):
    account = {}

    def __init__(self, part=""):
        self._part = part

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def initialise(self):
        source = PROGRAMS["python-docs"].find()
        assert source, "Python's documentation is missing; `make test-long` installs it"
        only_pages = shutil.ignore_patterns("_*", "*.js")
        shutil.copytree(f"{source}/{self._part}", self.file(self._part), ignore=only_pages)
        (self.folder / "conf").write_text(CONFIG.format(port=self.port))

    def command(self):
        return [program("nginx"), "-e", "stderr", "-p", self.folder, "-c", "conf"]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()

    def file(self, path):
        return self.folder / "site" / path.lstrip("/")

    def add_after_heading(self, path, html):
        file = self.file(path)
        file.write_text(file.read_text().replace("</h1>", f"</h1>{html}", 1))
        os.utime(file, (time.time() - 60,) * 2)

    def take_downloads(self):
        """Return the paths whose bodies were sent since the last call."""
        lines = (self.folder / "requests").read_text().splitlines()
        (self.folder / "requests").write_text("")
        return sorted(line[4:] for line in lines if line.startswith("200 "))
