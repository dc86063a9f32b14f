"""Schedulers and nodes of any version, driven only through crawlctl and HTTP."""

import json
import secrets
from contextlib import suppress

import urllib3

from tests.release.versions import output_of
from tests.support.cluster import OWNER, Service, clean_environment, kill_owned_by
from tests.support.ports import spare_port
from tests.support.waiting import until


class Scheduler:
    """A running scheduler and its client. A call that is refused fails the test."""

    def __init__(self, version, url, token, service):
        self.version, self.url, self.token, self.service = version, url, token, service

    def request(self, method, path, *, token=None, **options):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return self.visit(method, path, headers=headers, **options)

    def send(self, method, path, **options):
        reply = self.request(method, path, **options)
        assert reply.status < 300, f"{self.version.name}: {method} {path}: {reply.data}"
        return reply

    def get(self, path, **query):
        return self.send("GET", path, fields=query).json()

    def visit(self, method, path, **options):
        """Make a request as a browser does, with no token."""
        return urllib3.request(method, self.url + path, retries=False, timeout=120, **options)

    def list(self, path, **query):
        return self.get(path, limit=1000, **query)["results"]

    def feed(self, schedule, cursor=""):
        """Return all of a feed's entries after the cursor."""
        page = self.get(f"/api/schedules/{schedule}/feed", cursor=cursor)
        return page["results"] and page["results"] + self.feed(schedule, page["next"])

    def text(self, path, **query):
        return self.send("GET", path, fields=query).data.decode()

    def post(self, path, **body):
        return self.send("POST", path, json=body).json()

    def crawlctl(self, *arguments, version=None):
        """Run the command of the scheduler's own version, unless another is given."""
        env = self.service.env | {"CRAWL_URL": self.url, "CRAWL_TOKEN": self.token}
        command = [(version or self.version).crawlctl, *arguments]
        return output_of(command, env=env, cwd=self.service.folder)

    def submit(self, spider, *, project="shop", **spec):
        return self.post("/api/jobs", project=project, spider=spider, **spec)["id"]

    def job(self, job_id):
        return self.get(f"/api/jobs/{job_id}")

    def wait_for(self, job_id, condition):
        try:
            return until(lambda: condition(job := self.job(job_id)) and job)
        except AssertionError as error:
            error.add_note(f"{self.job(job_id)}\n{self.text(f'/api/jobs/{job_id}/log')}")
            raise

    def items(self, job_id):
        """Wait for the job to succeed with nothing missing, and return its items."""
        job = self.wait_for(job_id, lambda job: job["finished_at"])
        is_good = job["state"] == "succeeded" and job["complete"]
        assert is_good, f"{job}\n{self.text(f'/api/jobs/{job_id}/log')}"
        return [json.loads(line) for line in self.text(f"/api/jobs/{job_id}/items").splitlines()]

    def titles(self, job_id):
        return sorted(item["title"] for item in self.items(job_id))

    def wait_until_idle(self):
        until(lambda: all(job["finished_at"] for job in self.list("/api/jobs")), "all jobs to end")

    def stop(self):
        assert self.service.stop() == 0, self.service.log.read_text()


class MixedCluster:
    """Starts processes of any version on one database, and kills them all at the end."""

    def __init__(self, folder, **env):
        self.folder = folder
        self.token, self._owner = secrets.token_hex(16), secrets.token_hex(8)
        self.env = clean_environment(**{OWNER: self._owner}, **env)
        self._services = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_owned_by(self._owner)
        for service in self._services:
            service.kill()
            print(f"--- {service.name}\n{service.log.read_text()[-5000:]}")
        kill_owned_by(self._owner)

    def up(self, version, name=".crawl"):
        """Start `crawlctl up` in the folder of that name."""
        service = self._start(version, "up", "--dir", name, "--port", 0)
        file = self.folder / name / "cluster.json"
        _wait_for_start(service, file.exists)
        address = json.loads(file.read_text())
        return Scheduler(version, address["urls"][0], address["token"], service)

    def start_scheduler(self, version):
        port = spare_port()
        options = ["--dir", self.folder, "--port", port]
        service = self._start(version, "serve", *options, CRAWL_TOKEN=self.token)
        scheduler = Scheduler(version, f"http://127.0.0.1:{port}", self.token, service)
        _wait_for_start(service, lambda: scheduler.request("GET", "/api/whoami").status == 200)
        return scheduler

    def start_node(self, version, name, scheduler):
        """Start a node that reports to this one scheduler. Its name is also its label."""
        token = scheduler.post("/api/tokens", name=name, role="node")["token"]
        options = ["--dir", name, "--name", name, "--label", name, "--port", 0, "--slots", 4]
        service = self._start(version, "node", *options, CRAWL_URL=scheduler.url, CRAWL_TOKEN=token)
        _wait_for_start(service, lambda: name in [n["name"] for n in scheduler.list("/api/nodes")])

    def _start(self, version, *arguments, **env):
        name = f"{len(self._services)}-{arguments[0]}-{version.name}"
        command = [version.crawlctl, *map(str, arguments)]
        self._services.append(Service(name, command, self.env | env, self.folder))
        return self._services[-1]


def _wait_for_start(service, is_ready):
    def has_started():
        assert service.process.poll() is None, service.log.read_text()
        with suppress(urllib3.exceptions.HTTPError):
            return is_ready()
        return False

    until(has_started, f"{service.name} to start")
