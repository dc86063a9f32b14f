"""Starts Redis, schedulers and nodes on one machine, keeps them up, and stops them in order."""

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
from crawlplatform.errors import ServerError, UnavailableError
from crawlplatform.protocol import Role
from scheduler.config import Config
from scheduler.files import make_private_folder, occupy, write_private
from scheduler.local import private_redis
from scheduler.local.address_book import FILE_NAME
from scheduler.local.eggs import ensure_built_in
from scheduler.local.parts import CRAWLCTL, Part, stop_all
from scheduler.node.processes import kill_tagged, tag_prefix
from scheduler.sockets import free_port, listen, public_host, url_of
from scheduler.store.auth import tokens
from scheduler.store.migrations import open_database

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
LOOPBACK = {"0.0.0.0": HOST, "::": "::1"}
START_SECONDS = 60
NODE_STOP_SECONDS = 20
SCHEDULER_STOP_SECONDS = 8
NOT_FOR_NODES = ("CRAWL_DATABASE_URL", "CRAWL_SECRET_KEY", "CRAWL_ALERT_URLS")
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


@dataclass(frozen=True)
class Plan:
    folder: Path
    port: int
    nodes: int
    schedulers: int
    slots: int | None
    reserve: list[str]
    listen: str = HOST
    """For the schedulers and Redis. Its own nodes stay on loopback."""


class Cluster:
    def __init__(self, plan: Plan) -> None:
        config = Config.from_environment()
        self.folder = make_private_folder(plan.folder)
        self._lock = occupy(self.folder, "`crawlctl up`")
        (self.folder / FILE_NAME).unlink(missing_ok=True)
        self._listen, self._is_embedded = plan.listen, not config.database_url
        ports = _ports(plan.listen, plan.port, plan.schedulers + plan.nodes)
        own = ports[: plan.schedulers]
        nearby = LOOPBACK.get(plan.listen, plan.listen)
        self.urls = [url_of(nearby, port) for port in own]
        self.public_urls = [url_of(public_host(plan.listen), port) for port in own]
        self._tokens = _own_tokens(config, self.folder)
        self.client = Client(self.urls, self._tokens[Role.ADMIN])
        self._stopping, self._hurry = threading.Event(), threading.Event()
        self._redis: list[Part] = []
        self._redis_url = config.redis_url or ""
        if not self._redis_url:
            self._add_redis(ports)
        self._schedulers = [
            self._scheduler(number, port) for number, port in enumerate(ports[: plan.schedulers], 1)
        ]
        self._nodes = [
            self._node(number, port, plan)
            for number, port in enumerate(ports[plan.schedulers :], 1)
        ]
        self._node_urls = {url_of(HOST, port) for port in ports[plan.schedulers :]}

    def run(self, *, prepare: Callable[[], object], announce: Callable[[], object]) -> None:
        """Return after Ctrl-C. ``prepare`` runs before the cluster is made known."""
        for name in STOP_SIGNALS:
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self._on_signal)
        try:
            if self._start():
                ensure_built_in(self.client)
                prepare()
                self._publish()
                announce()
            while not self._stopping.wait(0.1):
                if any([part.tend() for part in self._parts]):  # noqa: C419 - tend every one
                    self._publish()
        finally:
            self._stop()

    @property
    def _parts(self) -> list[Part]:
        return [*self._redis, *self._schedulers, *self._nodes]

    def _add_redis(self, taken: list[int]) -> None:
        if prepared := private_redis.prepare(self.folder / "redis", self._listen, taken):
            command, self._redis_url = prepared
            self._redis.append(Part("redis", "redis", command, dict(os.environ)))
        else:
            logger.warning(private_redis.MISSING)

    def _scheduler(self, number: int, port: int) -> Part:
        command = [*CRAWLCTL, "serve", "--dir", str(self.folder), "--port", str(port)]
        command += ["--host", self._listen]
        env = {name: value for name, value in os.environ.items() if name != "CRAWL_TOKEN"}
        env["CRAWL_URL"] = ",".join(self.public_urls)
        archive = env.get("CRAWL_ARCHIVE_URL") or str(self.folder.resolve() / "archive")
        env |= {"CRAWL_REDIS_URL": self._redis_url, "CRAWL_ARCHIVE_URL": archive}
        return Part("scheduler", f"scheduler-{number}", command, env)

    def _node(self, number: int, port: int, plan: Plan) -> Part:
        name = f"node-{number}"
        arguments = ["node", "--dir", str(self.folder / name), "--port", str(port), "--name", name]
        arguments += ["--slots", str(plan.slots)] if plan.slots else []
        arguments += [f"--reserve={each}" for each in plan.reserve]
        env = {name: value for name, value in os.environ.items() if name not in NOT_FOR_NODES}
        env |= {"CRAWL_URL": ",".join(self.urls), "CRAWL_TOKEN": self._tokens[Role.NODE]}
        return Part("node", name, [*CRAWLCTL, *arguments], env)

    def _start(self) -> bool:
        for part in self._parts:
            part.tend()
        deadline, began, lack = time.monotonic() + START_SECONDS, None, "a node has not joined"
        while not self._stopping.wait(0.1):
            if dead := [part.name for part in self._parts if part.tend()]:
                raise UnavailableError(f"{dead[0]} ended as it started; its message is above")
            if time.monotonic() > deadline:
                raise UnavailableError(f"the cluster was not ready in {START_SECONDS}s: {lack}")
            try:
                seen = self._nodes_seen()
            except (UnavailableError, ServerError) as error:
                lack = str(error)
                continue
            began = seen if began is None else began
            # A node of the last run may still pass for alive, so wait for a fresh report.
            if all(seen.get(url, "") > began.get(url, "") for url in self._node_urls):
                return True
        return False

    def _nodes_seen(self) -> dict[str, str]:
        for url in self.urls:
            Client([url], self._tokens[Role.ADMIN]).get("/health")
        found = self.client.get("/api/nodes")["results"]
        return {node["url"]: node["seen_at"] for node in found if node["alive"]}

    def _publish(self) -> None:
        processes = [
            {"role": part.role, "name": part.name, "pid": part.process.pid}
            for part in self._parts
            if part.process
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
        # Nodes first, so that they can still report their attempts.
        stop_all(self._nodes, seconds=NODE_STOP_SECONDS, hurry=self._hurry)
        for node in self._nodes:
            kill_tagged(tag_prefix(self.folder / node.name))
        stop_all(self._schedulers, seconds=SCHEDULER_STOP_SECONDS, hurry=self._hurry)
        stop_all(self._redis, seconds=SCHEDULER_STOP_SECONDS, hurry=self._hurry)


def _ports(host: str, first: int, count: int) -> list[int]:
    """The first must be the one asked for. The others follow it where they can."""
    with listen(host, first) as probe:
        ports = [probe.getsockname()[1]]
    while len(ports) < count:
        port = free_port(host, first and first + len(ports))
        ports.append(port if port not in ports else free_port(host))
    return ports


def _own_tokens(config: Config, folder: Path) -> dict[Role, str]:
    """An admin's and the nodes'. They are kept from start to start, unless they are revoked."""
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
