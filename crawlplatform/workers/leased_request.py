"""One leased request, and all that comes of it."""

import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from crawlplatform.cluster.frontier import FrontierEntry, RequestLease
from crawlplatform.ids import short_id
from crawlplatform.protocol import MAX_BATCH_BYTES, MAX_BATCH_ITEMS, MAX_CRASHES, Outcome, WorkUnit


@dataclass(eq=False)
class Work:
    lease: RequestLease
    unit: str = ""
    """What its items are stored under. It is known once the last redirect has been followed."""
    domain: str = ""
    """Where its request is going now, which a redirect changes."""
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
        """One more death and it is given up, so it should be alone in its worker."""
        return self.lease.deaths >= MAX_CRASHES - 1

    def note(self, outcome: Outcome, cause: str = "") -> None:
        """The first thing to go wrong is the one that counts."""
        if not self.outcome.is_failure:
            self.outcome, self.cause = outcome, cause

    def id_for_repeat(self, fingerprint: bytes) -> str:
        """For a child with dont_filter: new each time, yet the same if this work is done again."""
        self._repeats[fingerprint] += 1
        return short_id(fingerprint, self.unit, self._repeats[fingerprint])

    def take_children(self) -> list[FrontierEntry]:
        children, self.children = self.children, []
        return children

    def take_units(self) -> list[WorkUnit]:
        """The items so far, in as many parts as it takes."""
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


def in_batches(units: list[WorkUnit]) -> Iterator[list[WorkUnit]]:
    """Each small enough for one call."""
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
    """At least one, even if it is empty."""
    batch: list[bytes] = []
    size = 0
    for line in lines:
        if len(batch) == MAX_BATCH_ITEMS or size + len(line) > MAX_BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line)
    yield batch
