"""Real schedulers and nodes, started through crawlctl as an operator would start them."""

import io
import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from warcio.archiveiterator import ArchiveIterator

from crawlplatform.client import Client, persist
from crawlplatform.errors import UnavailableError
from scheduler.cli.connection import parse_json_lines
from scheduler.local.eggs import built_in_egg, upload
from tests.support import write_guard
from tests.support.eggs import project_egg
from tests.support.ports import spare_port
from tests.support.servers import is_alive
from tests.support.waiting import until

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parent.parent.parent
OWNER = "TEST_CLUSTER"  # an environment variable that marks the processes of one test cluster


def clean_environment(**extra):
    # Bytecode is cached, or each of hundreds of processes would compile the source again.
    dropped = ("CRAWL_", "SCRAPY", "MAKE", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    kept["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""  # or plain Scrapy would download the list
    return kept | {name: str(value) for name, value in extra.items()}


def run(program, *arguments, env=None, cwd=None, stdin=None):
    return subprocess.run(
        [BIN / program, *map(str, arguments)],
        env=env or clean_environment(),
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=180,
    )


def watched_crawlctl():
    """Return the command for crawlctl, with its write transactions checked if a test is running."""
    if write_guard.REPORT_FILE in os.environ:
        return [sys.executable, "-P", write_guard.__file__]
    return [BIN / "crawlctl"]


def owned_by(owner):
    """Return the live processes whose OWNER variable has this value. Children inherit it."""
    everything = psutil.process_iter(["environ"])
    return [p for p in everything if (p.info["environ"] or {}).get(OWNER) == owner and is_alive(p)]


def is_fork_server(process):
    """Return whether the process is a node's fork server or one of its reapers.

    A forked runner has the same tag, but runs in a work folder.
    """
    tag = (process.info["environ"] or {}).get("CRAWL_PROCESS_TREE", "")
    with suppress(psutil.Error):
        return "|.server|" in tag and "work" not in Path(process.cwd()).parts[-2:]
    return False


def browser_parts(owner):
    """Return the Playwright drivers, their Chromium processes and the renderers, by kind."""
    parts = {"driver": [], "chromium": [], "renderer": []}
    for process in owned_by(owner):
        with suppress(psutil.Error):
            if "run-driver" in process.cmdline():
                parts["chromium"] += process.children()
                parts["driver"].append(process)
                parts["renderer"] += filter(is_renderer, process.children(recursive=True))
    return parts


def is_renderer(process):
    with suppress(psutil.Error):
        return "type=renderer" in " ".join(process.cmdline())
    return False


def kill_owned_by(owner):
    for process in owned_by(owner):
        with suppress(psutil.Error):
            process.kill()


class Service:
    """A server process that a test can signal, kill and start again."""

    def __init__(self, name, command, env, folder):
        self.name, self.command, self.env, self.folder = name, command, env, folder
        self.log = folder / f"{name}.log"
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.env, cwd=self.folder, stdout=log, stderr=log
            )

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.signal(signal.SIGCONT)
        self.process.terminate()
        return self.process.wait(60)


class Api(Client):
    """The API client, with shortcuts for the calls that tests make most often."""

    def deploy(self, project, egg=None, version="1"):
        return upload(self, project, version, egg or project_egg(project))

    def submit(self, spider, *, project="testbed", retries=0, **spec):
        spec |= {"project": project, "spider": spider, "retries": retries}
        spec.setdefault("id", secrets.token_hex(8))
        return persist(lambda: self.call("POST", "/api/jobs", spec))["id"]

    def limit(self, domain, **rule):
        return self.call("PUT", f"/api/domains/{domain}", rule)

    def use_proxies(self, *lines):
        for proxy in self.all("/api/proxies"):
            self.call("DELETE", f"/api/proxies/{proxy['id']}")
        if lines:
            self.call("POST", "/api/proxies", {"text": "\n".join(lines)})

    def job(self, job_id):
        return self.get(f"/api/jobs/{job_id}")

    def wait(self, job_id, condition=lambda job: job["finished_at"], **options):
        def reached():
            with suppress(UnavailableError):
                return condition(job := self.job(job_id)) and job
            return None

        try:
            return until(reached, pause=0.2, **options)  # a job takes at least half a second
        except AssertionError:
            raise AssertionError(f"stuck at {self.job(job_id)}\n{self.log(job_id)}") from None

    def finish(self, spider, **spec):
        """Submit a job, and return it once it has ended."""
        return self.wait(self.submit(spider, **spec))

    def running(self, job_id, *, items=0):
        """Wait until the job is running and has at least ``items`` items. Return its attempt."""

        def ready(job):
            last = job["attempts"][-1] if job["attempts"] else {}
            return last.get("state") == "running" and last["pid"] and job["items"] >= items

        return self.wait(job_id, ready)["attempts"][-1]

    def lines(self, path, **query):
        return list(parse_json_lines(self.stream(path, **query)))

    def items(self, job_id):
        return self.lines(f"/api/jobs/{job_id}/items")

    def warc(self, job_id):
        path = f"/api/jobs/{job_id}/archive"
        return b"".join(self.send("GET", f"{path}/{each['name']}").data for each in self.all(path))

    def pages(self, job_id):
        """Return the job's archived response bodies, by URL."""
        found = ArchiveIterator(io.BytesIO(self.warc(job_id)), check_digests="raise")
        return {each.rec_headers["WARC-Target-URI"]: each.content_stream().read() for each in found}

    def replay(self, job_id):
        return self.wait(self.call("POST", f"/api/jobs/{job_id}/replay")["id"])

    def titles(self, job_id):
        return sorted(item["title"] for item in self.items(job_id))

    def log(self, job_id):
        return self.send("GET", f"/api/jobs/{job_id}/log").data.decode()

    def all(self, path, **query):
        return self.get(path, **query)["results"]

    def node(self, name):
        return next((node for node in self.all("/api/nodes") if node["name"] == name), None)

    def new_token(self, role):
        request = {"name": f"{role}-{secrets.token_hex(4)}", "role": role}
        return self.call("POST", "/api/tokens", request)["token"]

    def is_healthy(self):
        with suppress(UnavailableError):
            return self.get("/health")
        return None


class Cluster:
    """Schedulers and nodes in one folder. Keyword arguments become environment variables."""

    def __init__(self, folder, *, schedulers=1, **env):
        self.folder = folder
        self.token = secrets.token_hex(16)
        self.owner = secrets.token_hex(8)
        self.ports = [spare_port() for _ in range(schedulers)]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        env.setdefault("CRAWL_ARCHIVE_URL", folder / "archive")
        self.env = clean_environment(
            CRAWL_URL=",".join(self.urls), CRAWL_TOKEN=self.token, **{OWNER: self.owner}, **env
        )
        self.api = Api(self.urls, self.token, timeout=20)
        self.schedulers, self.nodes = [], {}

    def __enter__(self):
        for number, port in enumerate(self.ports):
            command = [*watched_crawlctl(), "serve", "--dir", self.folder, "--port", str(port)]
            self.schedulers.append(Service(f"scheduler-{number}", command, self.env, self.folder))
        try:
            for url in self.urls:
                self.wait_for_scheduler(url)
            self.node_token = self.api.new_token("node")
            self.api.limit("*", rate="1000/s", concurrency=50)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        kill_owned_by(self.owner)
        for service in (*self.schedulers, *self.nodes.values()):
            service.kill()
            print(f"--- {service.name}\n{service.log.read_text()[-5000:]}")
        kill_owned_by(self.owner)

    def wait_for_scheduler(self, url):
        def answers():
            with suppress(UnavailableError):
                return Client([url], self.token).get("/api/whoami")
            return None

        until(answers, f"the scheduler at {url}")

    def add_node(self, name, *options, slots=4, **env):
        command = [BIN / "crawlctl", "node", "--dir", name, "--name", name, "--port", "0"]
        env = self.env | {"CRAWL_TOKEN": self.node_token} | env
        self.nodes[name] = Service(
            name, [*command, "--slots", str(slots), *options], env, self.folder
        )
        until(lambda: self.api.node(name), f"{name} to join")
        return self.nodes[name]

    def with_node_and_projects(self, node="a"):
        """Add one node, and deploy the project "testbed" and the built-in spiders."""
        self.add_node(node)
        self.api.deploy("testbed")
        self.api.deploy("crawlplatform", built_in_egg())
        return self

    def leader(self):
        """Return the scheduler whose log shows the newest leadership epoch."""

        def epoch(service):
            lines = service.log.read_text().splitlines()
            return max((int(line.split()[-1]) for line in lines if "in epoch" in line), default=0)

        until(lambda: any(map(epoch, self.schedulers)), "a leader")
        return max(self.schedulers, key=epoch)

    def crawlctl(self, *arguments, cwd=None, stdin=None, **env):
        return run("crawlctl", *arguments, env=self.env | env, cwd=cwd or self.folder, stdin=stdin)
