"""A job's shared queue of requests, in Redis. Each generation of a job has these keys:

meta          the frontier's counters; the frontier exists for as long as this key does
seen          the id of every request that was ever added
queue:DOMAIN  the priorities at which the domain has requests waiting
queue:DOMAIN PRIORITY
              those requests, oldest first, each an id and a deflated payload. A list has almost no
              overhead for each entry. A request that was given back has its payload in ``entries``
entries       by id, each request that has been leased and is not done
ready         the domains that have a queue, sorted by when each may be served next
leases        the ids that workers hold, sorted by when the lease expires
tries         by id, how many workers have crashed while holding the request
suspects      the ids that are on their last try, each waiting to be run by itself

``seen`` and ``entries`` also hold a marker, by which exchange.lua notices their eviction.
"""

import json
import zlib
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from crawlplatform.cluster.connection import PREFIX, Connection, translate_outages
from crawlplatform.protocol import SUSPECT_CRASHES

START = "start"  # the id of the entry that stands for running the spider's start()
LEASE_SECONDS = 10.0
KEYS = ("meta", "seen", "entries", "leases", "tries", "suspects")
# Text that most payloads contain. Stored payloads need it, so it changes only with the protocol.
ZLIB_DICTIONARY = (
    b'"method":"POST","body":{"$":["bytes","cookiejar":"playwright":true,"dont_filter":true,'
    b'"rule":0,"link_text":"","callback":"_callback","errback":"_errback","callback":"parse",'
    b'.com/.html{"url":"https://www.","callback":"parse_page","headers":{"Referer":["https://'
    b'"]},"meta":{"site":"","crawl_budget":["max_pages",100000],"depth":1,"_crawl_trust":["'
    b'",false]},"priority":-1,"errback":"_page_failed","cb_kwargs":{"depth":'
)


class FrontierEntry(NamedTuple):
    id: str
    domain: str
    priority: int
    payload: str
    budget: str = ""
    """The entry is dropped if ``limit`` entries have already been added under this name."""
    limit: int = 0


@dataclass(frozen=True)
class RequestLease:
    id: str
    payload: str
    crashes: int


@dataclass
class FrontierExchange:
    """One worker's message to exchange.lua, which reads these field names. It is safe to repeat."""

    add: list[FrontierEntry] = field(default_factory=list)
    batches: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each lease whose requests come in batches: its run's id, and this batch's number."""
    done: list[str] = field(default_factory=list)
    give_back: list[str] = field(default_factory=list)
    renew: list[str] = field(default_factory=list)
    want: int = 0
    per_domain: int = 0
    held: dict[str, int] = field(default_factory=dict)
    """For each domain, how many requests count against ``per_domain``. It may be negative."""
    idle: bool = False
    """None of the worker's requests is making progress, so it may be given a suspect."""
    has_suspect: bool = False
    turn: tuple[str, int] | None = None
    """The worker's id, and the number (from 1) of this exchange."""
    budget: str = ""
    """A limit at which the spider has stopped. The frontier keeps it, in case the worker dies."""


@dataclass(frozen=True)
class FrontierReply:
    leases: list[RequestLease]
    remaining: int
    """The number of requests that are queued, or leased by any worker."""
    budget: str
    """The budget that has cut the crawl short, if one has."""
    lost_data: bool = False
    """Redis has lost some of this worker's earlier exchanges, as it may in a restart."""
    was_repaired: bool = False
    """Redis had lost track of some leased requests, and they have been put back."""


class Frontier:
    def __init__(
        self, connection: Connection, job_id: str, generation: int, *, live: bool = True
    ) -> None:
        """A frontier that is not ``live`` is a replay's, and ignores the domains' pauses."""
        self._connection, self._redis, self._lua = connection, connection.redis, connection.lua
        self._prefix = f"{PREFIX}:job:{job_id}:{generation}:"
        self._domain_prefix = f"{PREFIX}:domain:" if live else f"{self._prefix}no-domain:"

    def exists(self) -> bool:
        with translate_outages(self._redis):
            return bool(self._redis.exists(f"{self._prefix}meta"))

    def create(self) -> None:
        with translate_outages(self._redis):
            self._lua["create_frontier"](args=[self._prefix])

    def exchange(self, exchange: FrontierExchange) -> FrontierReply | None:
        """Add requests, and end, renew and take leases, in one atomic step.

        Return None if Redis has lost the frontier, or a part that cannot be rebuilt.
        """
        extras = {
            "domains_held": len(exchange.held),
            "lease_seconds": LEASE_SECONDS,
            "suspect_after": SUSPECT_CRASHES,
        }
        added = [entry._replace(payload="") for entry in exchange.add]
        message = json.dumps(vars(exchange) | extras | {"add": added})
        payloads = [_deflate(entry.payload) for entry in exchange.add]
        with translate_outages(self._redis):
            reply = self._lua["exchange"](
                args=[self._prefix, self._domain_prefix, message, *payloads]
            )
        if not reply:
            return None
        remaining, budget, taken, lost_data, was_repaired = reply
        leases = [_lease(*each) for each in taken]
        return FrontierReply(
            leases, remaining, budget.decode(), bool(lost_data), bool(was_repaired)
        )

    def explain_loss(self) -> str:
        """Say why Redis has lost keys, as far as its statistics tell."""
        info = self._connection.info()
        policy = info.get("maxmemory_policy", "")
        if info.get("evicted_keys") and policy.startswith("allkeys"):
            return (
                f"Redis is full and evicts keys (maxmemory-policy {policy}). "
                "Set maxmemory-policy noeviction, and raise maxmemory."
            )
        return "They were deleted or evicted, or Redis restarted without them."

    def free_remains(self) -> None:
        """Delete what is left of a lost frontier. ``free`` needs keys that may be gone."""
        with translate_outages(self._redis):
            keys = self._redis.scan_iter(f"{self._prefix}*", count=1000)
            while batch := list(islice(keys, 1000)):
                self._redis.unlink(*batch)

    def free(self) -> None:
        with translate_outages(self._redis):
            # Once meta is gone no worker can write, so no key is added during the cleanup.
            self._redis.unlink(*(self._prefix + name for name in KEYS))
            ready = f"{self._prefix}ready"
            while domains := self._redis.zrange(ready, 0, 999):
                queues = [f"{self._prefix}queue:{each.decode()}" for each in domains]
                with self._redis.pipeline(transaction=False) as batch:
                    for queue in queues:
                        batch.zrange(queue, 0, -1)
                    found = zip(queues, batch.execute(), strict=True)
                lists = [f"{queue} {each.decode()}" for queue, all_ in found for each in all_]
                self._redis.unlink(*lists, *queues)
                self._redis.zrem(ready, *domains)


def _lease(id_: bytes, crashes: int, entry: bytes) -> RequestLease:
    _domain, _priority, payload = entry.split(b" ", 2)
    text = zlib.decompressobj(-zlib.MAX_WBITS, ZLIB_DICTIONARY).decompress(payload).decode()
    return RequestLease(id_.decode(), text, crashes)


def _deflate(payload: str) -> bytes:
    # A small window and table, since setting them up is most of the work.
    deflater = zlib.compressobj(wbits=-10, memLevel=2, zdict=ZLIB_DICTIONARY)
    return deflater.compress(payload.encode()) + deflater.flush()
