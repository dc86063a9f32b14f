"""Starts Redis, schedulers and nodes on one machine, restarts them, and stops them in order."""

import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crawlplatform.client import Client
from crawlplatform.cluster_file import FILE_NAME
from crawlplatform.errors import ServerError, UnavailableError
from crawlplatform.protocol import Role
from scheduler.config import Config
from scheduler.files import lock_folder, make_private_folder, write_private
from scheduler.health import read_health
from scheduler.local import private_redis
from scheduler.local.eggs import ensure_built_in
from scheduler.local.supervisor import CRAWLCTL, SupervisedProcess, stop_all
from scheduler.node.failures import FailureLog
from scheduler.node.processes import kill_tagged, tag_prefix
from scheduler.policy.diagnosis import HEALTH_MESSAGES
from scheduler.sockets import free_port, listen, public_host, url_of
from scheduler.store.auth import tokens
from scheduler.store.migrations import open_database

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
LOOPBACK = {"0.0.0.0": HOST, "::": "::1"}
START_SECONDS = 60
NODE_STOP_SECONDS = 20
SCHEDULER_STOP_SECONDS = 8
HIDDEN_FROM_NODES = ("CRAWL_DATABASE_URL", "CRAWL_SECRET_KEY", "CRAWL_ALERT_URLS")
NEEDED_TO_START = ("database", "database_disk", "redis", "leader", "nodes")
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


@dataclass(frozen=True)
class LocalOptions:
    folder: Path
    port: int
    nodes: int
    schedulers: int
    slots: int | None
    reserve: list[str]
    listen: str = HOST  # for the schedulers and Redis; the local nodes stay on loopback


class LocalCluster:
    def __init__(self, options: LocalOptions) -> None:
        config = Config.from_environment()
        self.folder = make_private_folder(options.folder)
        self._lock = lock_folder(self.folder, "`crawlctl up`")
        (self.folder / FILE_NAME).unlink(missing_ok=True)
        self._listen, self._is_embedded = options.listen, not config.database_url
        ports = _ports(options.listen, options.port, options.schedulers + options.nodes)
        own = ports[: options.schedulers]
        nearby = LOOPBACK.get(options.listen, options.listen)
        self.urls = [url_of(nearby, port) for port in own]
        self.public_urls = [url_of(public_host(options.listen), port) for port in own]
        self._tokens = _own_tokens(config, self.folder)
        self.client = Client(self.urls, self._tokens[Role.ADMIN])
        self._stopping, self._hurry = threading.Event(), threading.Event()
        self._redis: list[SupervisedProcess] = []
        self._redis_url = config.redis_url or ""
        if not self._redis_url:
            self._add_redis(ports)
        self._schedulers = [self._scheduler(number, port) for number, port in enumerate(own, 1)]
        self._nodes = [
            self._node(number, port, options)
            for number, port in enumerate(ports[options.schedulers :], 1)
        ]
        self._node_urls = {url_of(HOST, port) for port in ports[options.schedulers :]}

    def run(self, *, prepare: Callable[[], object], announce: Callable[[], object]) -> None:
        """Run until Ctrl-C. ``prepare`` is called before cluster.json is written."""
        for name in STOP_SIGNALS:
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self._on_signal)
        try:
            if self._start():
                ensure_built_in(self.client)
                prepare()
                self._publish()
                announce()
            self._supervise()
        finally:
            self._stop()

    def _supervise(self) -> None:
        """Restart the children that die. On a full disk, cluster.json is updated later."""
        is_outdated, failures = False, FailureLog(f"Cannot update {FILE_NAME}")
        while not self._stopping.wait(0.1):
            changes = [child.poll() for child in self._children]
            if is_outdated := is_outdated or any(changes):
                with failures:
                    self._publish()
                    is_outdated = False

    @property
    def _children(self) -> list[SupervisedProcess]:
        return [*self._redis, *self._schedulers, *self._nodes]

    def _add_redis(self, taken: list[int]) -> None:
        if prepared := private_redis.prepare(self.folder / "redis", self._listen, taken):
            command, self._redis_url = prepared
            self._redis.append(SupervisedProcess("redis", "redis", command, dict(os.environ)))
        else:
            logger.warning(private_redis.NOT_INSTALLED)

    def _scheduler(self, number: int, port: int) -> SupervisedProcess:
        command = [*CRAWLCTL, "serve", "--dir", str(self.folder), "--port", str(port)]
        command += ["--host", self._listen]
        env = {name: value for name, value in os.environ.items() if name != "CRAWL_TOKEN"}
        env["CRAWL_URL"] = ",".join(self.public_urls)
        archive = env.get("CRAWL_ARCHIVE_URL") or str(self.folder.resolve() / "archive")
        env |= {"CRAWL_REDIS_URL": self._redis_url, "CRAWL_ARCHIVE_URL": archive}
        return SupervisedProcess("scheduler", f"scheduler-{number}", command, env)

    def _node(self, number: int, port: int, options: LocalOptions) -> SupervisedProcess:
        name = f"node-{number}"
        arguments = ["node", "--dir", str(self.folder / name), "--port", str(port), "--name", name]
        arguments += ["--slots", str(options.slots)] if options.slots else []
        arguments += [f"--reserve={each}" for each in options.reserve]
        env = {name: value for name, value in os.environ.items() if name not in HIDDEN_FROM_NODES}
        env |= {"CRAWL_URL": ",".join(self.urls), "CRAWL_TOKEN": self._tokens[Role.NODE]}
        return SupervisedProcess("node", name, [*CRAWLCTL, *arguments], env)

    def _start(self) -> bool:
        for child in self._children:
            child.poll()
        deadline, began, problem = time.monotonic() + START_SECONDS, None, "a node has not joined"
        while not self._stopping.wait(0.1):
            if dead := [child.name for child in self._children if child.poll()]:
                raise UnavailableError(f"{dead[0]} exited during startup; its error is above")
            if time.monotonic() > deadline:
                raise UnavailableError(f"the cluster was not ready in {START_SECONDS}s: {problem}")
            try:
                seen = self._nodes_seen()
            except (UnavailableError, ServerError) as error:
                problem = str(error)
                continue
            began = seen if began is None else began
            # A node of the previous run may still be listed as alive, so wait for a new report.
            if all(seen.get(url, "") > began.get(url, "") for url in self._node_urls):
                return True
        return False

    def _nodes_seen(self) -> dict[str, str]:
        for url in self.urls:
            _require_ready(url)
        found = self.client.get("/api/nodes")["results"]
        return {node["url"]: node["seen_at"] for node in found if node["alive"]}

    def _publish(self) -> None:
        processes = [
            {"role": child.role, "name": child.name, "pid": child.process.pid}
            for child in self._children
            if child.process
        ]
        entry: dict[str, object] = {
            "urls": self.urls,
            "token": self._tokens[Role.ADMIN],
            "processes": processes,
        }
        entry |= {"public_urls": self.public_urls, "embedded": self._is_embedded}
        write_private(self.folder / FILE_NAME, json.dumps(entry, indent=2) + "\n")

    def _on_signal(self, *_: object) -> None:
        (self._hurry if self._stopping.is_set() else self._stopping).set()

    def _stop(self) -> None:
        (self.folder / FILE_NAME).unlink(missing_ok=True)
        # Nodes stop first, so that they can still report their attempts' exits.
        stop_all(self._nodes, seconds=NODE_STOP_SECONDS, hurry=self._hurry)
        for node in self._nodes:
            kill_tagged(tag_prefix(self.folder / node.name))
        stop_all(self._schedulers, seconds=SCHEDULER_STOP_SECONDS, hurry=self._hurry)
        stop_all(self._redis, seconds=SCHEDULER_STOP_SECONDS, hurry=self._hurry)


def _require_ready(url: str) -> None:
    """A cluster may start although its archive fails or its nodes are short of disk."""
    checks = read_health(url)
    if isinstance(checks, str):
        raise UnavailableError(f"{url} does not answer ({checks})")
    if failed := [name for name in NEEDED_TO_START if not checks.get(name, True)]:
        raise UnavailableError("; ".join(HEALTH_MESSAGES[name] for name in failed))


def _ports(host: str, first: int, count: int) -> list[int]:
    """Choose the ports. The first is the one asked for, and the rest follow it if free."""
    with listen(host, first) as probe:
        ports = [probe.getsockname()[1]]
    while len(ports) < count:
        port = free_port(host, first and first + len(ports))
        ports.append(port if port not in ports else free_port(host))
    return ports


def _own_tokens(config: Config, folder: Path) -> dict[Role, str]:
    """Return the admin's and the nodes' tokens, which are reused unless they were revoked."""
    path = folder / "tokens.json"
    kept = json.loads(path.read_bytes()) if path.exists() else {}
    db, own = open_database(config, folder), {}
    with db.write() as tx:
        tokens.lock_all(tx)
        for role in (Role.ADMIN, Role.NODE):
            own[role] = kept.get(role) or tokens.generate()
            while tokens.register(tx, f"local-{role}", role, own[role]).revoked_at:
                own[role] = tokens.generate()
        write_private(path, json.dumps(own))
    db.close()
    return own
