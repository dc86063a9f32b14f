"""A leased request with its outcome, its items and the requests that it yielded."""

import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.settings import BaseSettings

from crawlplatform.cluster.frontier import FrontierEntry, RequestLease
from crawlplatform.ids import short_id
from crawlplatform.meta import BUDGET
from crawlplatform.protocol import (
    MAX_BATCH_BYTES,
    MAX_BATCH_ITEMS,
    SUSPECT_CRASHES,
    Outcome,
    WorkUnit,
)


@dataclass(eq=False)
class LeasedRequest:
    lease: RequestLease
    unit: str = ""
    """The id under which the items are stored. It is known after the last redirect."""
    domain: str = ""
    """The domain that the request is going to now. A redirect changes it."""
    is_repeat: bool = False
    url: str = ""
    outcome: Outcome = Outcome.UNCOUNTED
    cause: str = ""
    finished: bool = False
    items: list[bytes] = field(default_factory=list)
    children: list[FrontierEntry] = field(default_factory=list)
    run: str = field(default_factory=lambda: secrets.token_hex(4))
    parts_sent: int = 0
    _items_sent: int = 0
    _repeats: Counter[bytes] = field(default_factory=Counter)

    @property
    def is_suspect(self) -> bool:
        """Whether the request may be what crashes workers. If so, a worker runs it by itself."""
        return self.lease.crashes >= SUSPECT_CRASHES

    def record(self, outcome: Outcome, cause: str = "") -> None:
        """Set the outcome, unless a failure was recorded before."""
        if not self.outcome.is_failure:
            self.outcome, self.cause = outcome, cause

    def id_for_repeat(self, fingerprint: bytes) -> str:
        """Return a new id for a ``dont_filter`` child. A rerun of the parent gives the same ids."""
        self._repeats[fingerprint] += 1
        return short_id(fingerprint, self.unit, self._repeats[fingerprint])

    def take_children(self) -> list[FrontierEntry]:
        children, self.children = self.children, []
        return children

    def take_units(self) -> list[WorkUnit]:
        """Remove the items so far, and return them in parts that fit the protocol's limits."""
        parts, self.items = list(_parts(self.items)), []
        units = []
        for part in parts:
            units.append(
                WorkUnit(
                    id=self.unit,
                    url=self.url,
                    outcome=self.outcome,
                    cause=self.cause,
                    first=self._items_sent,
                    items=[line.decode().removesuffix("\n") for line in part],
                    last=self.finished and part is parts[-1],
                )
            )
            self._items_sent += len(part)
        return units


def budget_of(request: Request, settings: BaseSettings) -> tuple[str, int]:
    """Return the name and size of the request's budget. A URL may be requested once in each."""
    maximum = settings.getint("CRAWL_MAX_PAGES")
    name, own = request.meta.get(BUDGET) or ("CRAWL_MAX_PAGES" if maximum else "", maximum)
    return name, min(own, maximum or own)


def in_batches(units: list[WorkUnit]) -> Iterator[list[WorkUnit]]:
    """Split work units into batches that each fit in one call to the scheduler."""
    batch: list[WorkUnit] = []
    size = 0
    for unit in units:
        weight = sum(map(len, unit.items)) + len(unit.url)
        if batch and (len(batch) == MAX_BATCH_ITEMS or size + weight > MAX_BATCH_BYTES // 4):
            yield batch
            batch, size = [], 0
        batch.append(unit)
        size += weight
    if batch:
        yield batch


def _parts(lines: list[bytes]) -> Iterator[list[bytes]]:
    """Split items into parts. There is always one part, even if it is empty."""
    batch: list[bytes] = []
    size = 0
    for line in lines:
        if len(batch) == MAX_BATCH_ITEMS or size + len(line) > MAX_BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line)
    yield batch
