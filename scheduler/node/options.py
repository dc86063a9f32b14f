"""A node's settings: the [scrapyd] section of its configuration, and the environment."""

import os
import random
import re
import secrets
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from crawlplatform.client import parse_urls
from crawlplatform.errors import InvalidError
from scheduler.files import make_private_folder, write_private
from scheduler.node.scrapyd_internals import NodeConfig
from scheduler.policy.spec_types import check_label, check_name
from scheduler.policy.units import parse_duration, parse_size
from scheduler.sockets import public_host, url_of


@dataclass(frozen=True)
class NodeOptions:
    folder: Path
    name: str
    labels: list[str]
    reserved: dict[str, int]
    min_free_disk: int
    ephemeral: bool
    drain_seconds: float
    idle_seconds: float | None
    scheduler_urls: list[str]
    token: str = field(repr=False)
    key: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)

    @classmethod
    def read(cls, config: NodeConfig) -> Self:
        if not os.environ.get("CRAWL_TOKEN"):
            raise InvalidError(
                "set CRAWL_TOKEN to a node token, from `crawlctl tokens create NAME --role node`"
            )
        host_name = re.sub(r"[^A-Za-z0-9_.-]", "-", socket.gethostname())[:64]
        try:
            return cls(
                name=check_name(config.get("node_name", "") or host_name),
                labels=list(map(check_label, config.get("labels", "").replace(",", " ").split())),
                reserved=_reservations(config),
                min_free_disk=parse_size(config.get("min_free_disk", "200MB")),
                ephemeral=config.getboolean("ephemeral", False),
                drain_seconds=_seconds(config, "drain_timeout") or 0,
                idle_seconds=_seconds(config, "exit_when_idle"),
                scheduler_urls=parse_urls(os.environ.get("CRAWL_URL", "")),
                token=os.environ["CRAWL_TOKEN"].strip(),
                folder=make_private_folder(Path(config.get("node_dir", ".crawl/node"))),
            )
        except ValueError as error:
            raise InvalidError(
                f"the node's name, labels, reserve, min_free_disk or a duration: {error}"
            ) from None


def _seconds(config: NodeConfig, name: str) -> float | None:
    return parse_duration(text).total_seconds() if (text := config.get(name, "")) else None


def _reservations(config: NodeConfig) -> dict[str, int]:
    pairs = [each.rpartition("=") for each in config.get("reserve", "").replace(",", " ").split()]
    if not all(label and count.isdecimal() for label, _, count in pairs):
        raise ValueError("write a reservation as LABEL=SLOTS, such as page=1")
    reserved = {check_label(label): int(count) for label, _, count in pairs}
    if 0 < config.getint("max_proc", 0) < sum(reserved.values()):
        raise ValueError("more slots are reserved than there are")
    return reserved


def node_id(folder: Path) -> str:
    """Read or create the node's id. It is stored, so that it survives a new name or address."""
    path = folder / "node-id"
    if not path.exists():
        write_private(path, secrets.token_hex(8) + "\n")
    return path.read_text().strip()


def scheduler_order(own_id: str, urls: list[str]) -> list[str]:
    """Each node prefers another scheduler, so that a fleet with one CRAWL_URL spreads its load."""
    return random.Random(own_id).sample(urls, len(urls))


def own_url(host: str, port: int, scheduler_url: str) -> str:
    """Return the URL at which the scheduler can reach a node that listens on this address."""
    return url_of(public_host(host, urlsplit(scheduler_url).hostname or ""), port)
