"""A job's shared queue of requests, in Redis. Each generation of a job has these keys:

meta          exists for as long as the frontier does; holds its counters
seen          the id of every request that was ever added
entries       by id, each request that is not done: its domain, priority and payload
queue:DOMAIN  the waiting ids, by priority and then by age
ready         the domains that have a queue, by when their turn comes
leases        the ids that workers hold, by when the lease ends
tries         by id, how many workers have died holding it
suspects      the ids that are on their last try, waiting to be tried alone
"""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from crawlplatform.cluster.connection import PREFIX, Connection, outages_explained
from crawlplatform.protocol import MOST_DEATHS

START = "start"  # the id of running the spider's start()
LEASE_SECONDS = 10.0
KEYS = ("meta", "seen", "entries", "leases", "tries", "suspects")


class Entry(NamedTuple):
    id: str
    domain: str
    priority: int
    payload: str
    budget: str = ""
    """It is dropped if ``most`` entries have been added under this name."""
    most: int = 0


@dataclass(frozen=True)
class Lease:
    id: str
    payload: str
    deaths: int


@dataclass
class Exchange:
    """All of it is safe to repeat."""

    add: list[Entry] = field(default_factory=list)
    seeding: tuple[str, int] | None = None
    """Which run of start() this carries a part of, and which part, from 1."""
    done: list[str] = field(default_factory=list)
    give_back: list[str] = field(default_factory=list)
    renew: list[str] = field(default_factory=list)
    want: int = 0
    per_domain: int = 0
    held: dict[str, int] = field(default_factory=dict)
    idle: bool = False
    """Nothing that the worker holds is moving, so it may be given a suspect."""
    has_suspect: bool = False


@dataclass(frozen=True)
class Reply:
    leases: list[Lease]
    remaining: int
    """Queued, snoozed or leased, by anyone."""
    budget: str
    """The budget that has cut the crawl short, if one has."""


class Frontier:
    def __init__(
        self, connection: Connection, job_id: str, generation: int, *, live: bool = True
    ) -> None:
        """Unless it is ``live`` it reaches no site, and so passes over a domain's pauses."""
        self._redis, self._lua = connection.redis, connection.lua
        self._prefix = f"{PREFIX}:job:{job_id}:{generation}:"
        self._accounts = f"{PREFIX}:domain:" if live else f"{self._prefix}no-domain:"

    def exists(self) -> bool:
        with outages_explained():
            return bool(self._redis.exists(f"{self._prefix}meta"))

    def found(self) -> None:
        with outages_explained():
            self._lua["found"](args=[self._prefix])

    def exchange(self, exchange: Exchange) -> Reply | None:
        """None if Redis has lost the frontier."""
        extras = {
            "domains_held": len(exchange.held),
            "lease_seconds": LEASE_SECONDS,
            "suspect_after": MOST_DEATHS - 1,
        }
        message = json.dumps(vars(exchange) | extras)
        with outages_explained():
            reply = self._lua["exchange"](args=[self._prefix, self._accounts, message])
        if not reply:
            return None
        remaining, budget, taken = reply
        return Reply([_lease(*each) for each in taken], remaining, budget.decode())

    def free(self) -> None:
        with outages_explained():
            # With meta gone no worker can write, so nothing is added behind this.
            self._redis.unlink(*(self._prefix + name for name in KEYS))
            ready = f"{self._prefix}ready"
            while domains := self._redis.zrange(ready, 0, 999):
                self._redis.unlink(*(f"{self._prefix}queue:{each.decode()}" for each in domains))
                self._redis.zrem(ready, *domains)


def _lease(id_: bytes, deaths: int, entry: bytes) -> Lease:
    _domain, _priority, payload = entry.decode().split(" ", 2)
    return Lease(id_.decode(), payload, deaths)
