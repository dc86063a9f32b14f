"""One item's numbers over time in one schedule, with its changes and the gaps in its data."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from itertools import groupby, islice
from operator import attrgetter
from time import monotonic
from typing import Any, NamedTuple

from scheduler.policy.changes import diff_item
from scheduler.policy.fields import Fields
from scheduler.policy.quantities import chartable
from scheduler.policy.specs import JobSpec
from scheduler.store.database import Database
from scheduler.store.results import item_history, run_times
from scheduler.store.schedules import listings
from scheduler.store.tables import Job

MAX_RUNS = 10_000
MAX_SECONDS = 5.0
MAX_NUMBERS = 40  # of one item
MAX_EVENTS = 10


class Absence(StrEnum):
    """Why there is no item at some time."""

    NO_DATA = "no data"
    PAUSED = "paused"
    MISSING = "missing"
    """A partial job did not see it."""
    GONE = "gone"


class Sample(NamedTuple):
    at: datetime
    numbers: dict[str, float]
    absence: Absence | None = None


class Event(NamedTuple):
    at: datetime
    kind: str
    """An ``Absence``, or "changed", or "new" for an item that appears or returns."""
    job: str | None = None
    fields: dict[str, list[Any]] | None = None
    runs: int = 1


@dataclass
class Timeline:
    schedule: str
    samples: list[Sample] = field(default_factory=list)
    """Oldest first, from the first time that the item was seen."""
    item: Fields | None = None
    """The item as it was last seen, at ``seen_at``."""
    seen_at: datetime | None = None
    changes: deque[Event] = field(default_factory=lambda: deque(maxlen=MAX_EVENTS + 1))
    has_earlier_runs: bool = False
    """Whether the period has more than ``MAX_RUNS`` runs."""
    cut_at: datetime | None = None
    """The last run that was read, if the time ran out."""

    @property
    def gaps(self) -> list[Event]:
        grouped = ((kind, list(run)) for kind, run in groupby(self.samples, attrgetter("absence")))
        return [Event(run[0].at, kind, runs=len(run)) for kind, run in grouped if kind]

    @property
    def events(self) -> list[Event]:
        """Changes and gaps, newest first. There is one more than ``MAX_EVENTS`` if it is cut."""
        newest = sorted([*self.changes, *self.gaps], key=attrgetter("at"), reverse=True)
        return newest[: MAX_EVENTS + 1]


def read(db: Database, job: Job, key: Sequence[str], since: datetime | None) -> Timeline:
    """``job`` is the schedule's newest good job, whose spec says what the key's fields are."""
    assert job.schedule
    timeline, deadline = Timeline(job.schedule), monotonic() + MAX_SECONDS
    # These times are read first, or a job that ends between the two reads would look like a gap.
    with db.read() as tx:
        times = run_times.newest(tx, job.schedule, since, MAX_RUNS + 1)
        status = listings.get(tx, job.schedule)
    if len(times) > MAX_RUNS:
        timeline.has_earlier_runs, since = True, times[1]
    for batch in item_history.read(db, job, key, since, None):
        if timeline.samples and monotonic() > deadline:
            timeline.cut_at = timeline.samples[-1].at
            break
        for entry in batch:
            _add(timeline, job.spec, entry)
    pauses = [each.since for each in status.record.pauses] if status else []
    timeline.samples += list(_gaps(timeline, times, pauses))
    timeline.samples.sort(key=attrgetter("at"))
    return timeline


def _add(timeline: Timeline, spec: JobSpec, entry: dict[str, Any]) -> None:
    at, item, samples = datetime.fromisoformat(entry["as_of"]), entry["item"], timeline.samples
    if item is None:
        if samples:
            is_gone = entry["complete"] or samples[-1].absence == Absence.GONE
            samples.append(Sample(at, {}, Absence.GONE if is_gone else Absence.MISSING))
        return
    is_same = item == timeline.item
    change = None if is_same or timeline.item is None else diff_item(spec, timeline.item, item)
    if samples and samples[-1].absence == Absence.GONE:
        timeline.changes.append(Event(at, "new", entry["job"], change and change["fields"]))
    elif change:
        timeline.changes.append(Event(at, "changed", entry["job"], change["fields"]))
    is_known = is_same and not samples[-1].absence
    samples.append(Sample(at, samples[-1].numbers if is_known else _numbers(spec, item)))
    timeline.item, timeline.seen_at = item, at


def _numbers(spec: JobSpec, item: Fields) -> dict[str, float]:
    found = (pair for pair in chartable(item) if pair[0] not in spec.key_fields)
    return dict(islice(found, MAX_NUMBERS))


def _gaps(
    timeline: Timeline, times: Sequence[datetime], pauses: Sequence[datetime]
) -> Iterator[Sample]:
    known = {sample.at for sample in timeline.samples}
    for moments, absence in ((times, Absence.NO_DATA), (pauses, Absence.PAUSED)):
        for at in moments if known else ():
            if timeline.samples[0].at < at <= (timeline.cut_at or at) and at not in known:
                yield Sample(at, {}, absence)
