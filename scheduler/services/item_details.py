"""One key: its item over time in one schedule, and the same key in other schedules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from os.path import commonprefix
from time import monotonic

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from scheduler.policy.fields import Fields, key_from, parse
from scheduler.services import timelines
from scheduler.services.timelines import Timeline
from scheduler.store.database import Database
from scheduler.store.results import latest, series
from scheduler.store.schedules import search
from scheduler.store.tables import Job

MAX_PEERS = 50
MAX_COMPARED = 4
MIN_SEARCHED = 20  # schedules, however busy the scheduler is
MAX_SECONDS_FOR_PEERS = 1.0
MAX_SECONDS_FOR_TIMELINES = 2.0


@dataclass
class Peer:
    """Another schedule that has a current item with the same key."""

    schedule: str
    newest_job: Job
    item: Fields
    as_of: datetime
    is_comparable: bool
    """False if its item names another currency."""
    timeline: Timeline | None = None


@dataclass
class ItemDetails:
    key_fields: list[str]
    item: Fields
    """The current item, or else the last one that was seen."""
    as_of: datetime
    timeline: Timeline
    peers: list[Peer] = field(default_factory=list)
    unsearched: int = 0
    """How many schedules with the same key fields were not reached within the limits."""
    ran_out_of_time: bool = False
    """Whether a peer that was to be compared has no timeline for that reason."""


def read(
    db: Database,
    schedule: str,
    key: Sequence[str],
    since: datetime | None,
    compare: Sequence[str] | None,
) -> ItemDetails:
    """``compare`` names the peers whose timelines to read. By default they are the first few."""
    with db.read() as tx:
        job = series.latest_good(tx, schedule)
    if not job.spec.key:
        raise ConflictError(
            f'the newest good job of {schedule} has no key; add one, such as key = "sku"'
        )
    if compare and len(compare) > MAX_COMPARED:
        raise InvalidError(f"compare: name at most {MAX_COMPARED} schedules")
    timeline = timelines.read(db, job, key, since)
    if timeline.item is None or timeline.seen_at is None:
        runs = f"the last {timelines.MAX_RUNS:,} runs" if timeline.has_earlier_runs else "the data"
        period = " in this period" if since else ""
        raise NotFoundError(
            f"the key {' '.join(key)[:200]!r} is not in {runs} of {schedule}{period}"
        )
    details = ItemDetails(job.spec.key_fields, timeline.item, timeline.seen_at, timeline)
    if timeline.cut_at and (own := _peer(db, details, schedule, key_from(key))):
        details.item, details.as_of = own.item, own.as_of
    _find_peers(db, details, key_from(key))
    comparable = [peer for peer in details.peers if peer.is_comparable]
    chosen = [peer for peer in comparable if compare is None or peer.schedule in compare]
    deadline = monotonic() + MAX_SECONDS_FOR_TIMELINES
    for peer in chosen[:MAX_COMPARED]:
        if monotonic() > deadline:
            details.ran_out_of_time = True
            break
        peer.timeline = timelines.read(db, peer.newest_job, key, since)
    return details


def _find_peers(db: Database, details: ItemDetails, key: str) -> None:
    """Schedules whose names start most like this one's are searched first."""
    own, deadline = details.timeline.schedule, monotonic() + MAX_SECONDS_FOR_PEERS
    with db.read() as tx:
        names = [name for name in search.maybe_keyed_by(tx, details.key_fields) if name != own]
    names.sort(key=lambda name: (-len(commonprefix([own, name])), name))  # noqa: RUF071 - not paths
    for number, name in enumerate(names):
        if len(details.peers) == MAX_PEERS or (number >= MIN_SEARCHED and monotonic() > deadline):
            details.unsearched = len(names) - number
            return
        if peer := _peer(db, details, name, key):
            details.peers.append(peer)


def _peer(db: Database, details: ItemDetails, name: str, key: str) -> Peer | None:
    with db.read() as tx:
        current = latest.find(tx, name)
        if not current or current.job.spec.key_fields != details.key_fields:
            return None
        if current.has_expired or not (found := latest.by_key(tx, current, key)):
            return None
    item = parse(found[1])
    own, other = details.item.get("currency"), item.get("currency")
    return Peer(name, current.job, item, found[0].as_of, not (own and other) or own == other)
