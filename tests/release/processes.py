"""Schedulers and nodes of any version, driven only through crawlctl and HTTP."""

import secrets
from contextlib import suppress

import urllib3

from tests.support.cluster import OWNER, Service, clean_environment, kill_owned_by
from tests.support.ports import spare_port
from tests.support.waiting import until


class Scheduler:
    """A client for one scheduler. Any answer but a success fails the test."""

    def __init__(self, version, url, token, service):
        self.version, self.url, self.token, self.service = version, url, token, service

    def request(self, method, path, *, token=None, **options):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return urllib3.request(
            method, self.url + path, headers=headers, retries=False, timeout=120, **options
        )

    def send(self, method, path, **options):
        reply = self.request(method, path, **options)
        assert reply.status < 300, f"{self.version.name}: {method} {path}: {reply.data}"
        return reply

    def get(self, path, **query):
        return self.send("GET", path, fields=query).json()

    def text(self, path, **query):
        return self.send("GET", path, fields=query).data.decode()

    def wait_until_up(self):
        def answers():
            assert self.service.process.poll() is None, self.service.log.read_text()
            with suppress(urllib3.exceptions.HTTPError):
                return self.request("GET", "/api/whoami").status == 200
            return False

        until(answers, f"the scheduler at {self.url}")
        return self


class MixedCluster:
    """Starts processes of any version on one database, and kills them all at the end."""

    def __init__(self, folder, **env):
        self.folder = folder
        self.token, self._owner = secrets.token_hex(16), secrets.token_hex(8)
        self.env = clean_environment(CRAWL_TOKEN=self.token, **{OWNER: self._owner}, **env)
        self._services = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_owned_by(self._owner)
        for service in self._services:
            service.kill()
            print(f"--- {service.name}\n{service.log.read_text()[-5000:]}")
        kill_owned_by(self._owner)

    def start(self, version, *arguments, **env):
        name = f"{len(self._services)}-{arguments[0]}-{version.name}"
        command = [version.crawlctl, *map(str, arguments)]
        self._services.append(Service(name, command, self.env | env, self.folder))
        return self._services[-1]

    def start_scheduler(self, version):
        port = spare_port()
        service = self.start(version, "serve", "--dir", self.folder, "--port", port)
        return Scheduler(version, f"http://127.0.0.1:{port}", self.token, service).wait_until_up()
