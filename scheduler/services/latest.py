"""The current items of several schedules, and what each schedule's data lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.policy.fields import MAX_DEPTH
from scheduler.policy.item_filters import ItemFilter
from scheduler.policy.states import Completeness
from scheduler.store.database import Database, Transaction
from scheduler.store.results import latest
from scheduler.store.results.latest import CurrentJobs
from scheduler.store.schedules import globs, listings
from scheduler.store.schedules.listings import ScheduleStatus
from scheduler.store.tables import Job

MAX_SCHEDULES = 1000
SCHEDULES_PER_READ = 50
ADDED_FIELDS = ("_schedule", "_as_of", "_fetched_at")


class DataGap(StrEnum):
    """Why a schedule's current items may not be all that its site has now."""

    NO_DATA = "no_data"
    EXPIRED = "expired"
    PARTIAL = "partial"
    STALE = "stale"


@dataclass(frozen=True)
class Source:
    """Where one schedule's current items come from."""

    schedule: str
    jobs: CurrentJobs | None
    """None if there is nothing to read."""
    gap: DataGap | None = None
    message: str = ""

    @property
    def items(self) -> int:
        """The count leaves out the items that are taken from earlier jobs."""
        return sum(part.items for part in self.jobs.parts) if self.jobs else 0

    def added_fields(self, job: Job) -> dict[str, str]:
        return {"_schedule": self.schedule} | {f"_{name}": text for name, text in job.times.items()}


class SourceView(BaseModel):
    schedule: str
    job: str | None
    as_of: datetime | None
    key: list[str]
    items: int
    """The items of the job and its task retries, before any filter."""
    gap: DataGap | None
    message: str


class LatestSummary(BaseModel):
    schedules: list[SourceView]
    warnings: list[str]
    """A sentence for each gap, and for each field in `where` that no item has."""


def find_sources(db: Database, glob: str, *, strict: bool = False) -> list[Source]:
    """With ``strict``, raise if a schedule has a gap."""
    with db.read() as tx:
        names = globs.matching(tx, glob)
    if len(names) > MAX_SCHEDULES:
        raise InvalidError(
            f"schedules: {len(names):,} match, and at most {MAX_SCHEDULES:,} can be read at once; "
            "use a narrower glob"
        )
    sources = list(iter_sources(db, names))
    if strict and (gaps := [each for each in sources if each.gap]):
        more = f" {len(gaps) - 1:,} more of the schedules have a gap." if gaps[1:] else ""
        raise ConflictError(f"{gaps[0].schedule}: {gaps[0].message}{more}")
    return sources


def iter_sources(db: Database, names: Sequence[str]) -> Iterator[Source]:
    for start in range(0, len(names), SCHEDULES_PER_READ):
        some = names[start : start + SCHEDULES_PER_READ]
        with db.read() as tx:
            statuses = listings.by_name(tx, some)
            found = [_source(tx, name, statuses.get(name)) for name in some]
        yield from found


def iter_batches(
    db: Database, sources: Sequence[Source]
) -> Iterator[tuple[Source, Job, list[str]]]:
    for source in sources:
        for job, lines in latest.iter_batches(db, source.jobs) if source.jobs else ():
            yield source, job, lines


def summarize(db: Database, glob: str, wanted: ItemFilter) -> LatestSummary:
    sources = find_sources(db, glob)
    gaps = [f"{each.schedule}: {each.message}" for each in sources if each.gap]
    warnings = [*gaps, *unknown_field_warnings(sources, wanted)]
    return LatestSummary(schedules=list(map(_view, sources)), warnings=warnings)


def unknown_field_warnings(sources: Sequence[Source], wanted: ItemFilter) -> list[str]:
    """Name the fields in conditions that no item has, since they may be misspelt."""
    found = (each.jobs for each in sources if each.jobs)
    rates = [job.fill_rates for each in found for job in each.jobs if job.items]
    return [
        f"No item has a value for {name}."
        for name in dict.fromkeys(each.field for each in wanted.conditions)
        if name not in ADDED_FIELDS and name.count(".") < MAX_DEPTH  # deeper ones are not counted
        if rates and all(each.rate(name) == 0 for each in rates)
    ]


def _source(tx: Transaction, name: str, status: ScheduleStatus | None) -> Source:
    if (jobs := latest.find(tx, name)) is None:
        return Source(name, None, DataGap.NO_DATA, "None of its jobs has succeeded yet.")
    if jobs.has_expired:
        return Source(name, None, DataGap.EXPIRED, "The items of its newest good job have expired.")
    stale = _why_stale(tx, jobs.job, status)
    if not jobs.job.has_complete_data:
        return Source(name, jobs, DataGap.PARTIAL, f"{_describe_partial(jobs)} {stale}".strip())
    return Source(name, jobs, DataGap.STALE if stale else None, stale)


def _describe_partial(jobs: CurrentJobs) -> str:
    start = "Its newest good job is partial"
    if not jobs.earlier:
        return f"{start}, so items may be missing."
    if jobs.job.task_scope or any(each.has_complete_data for each in jobs.earlier):
        return f"{start}. The items that it missed are from earlier jobs."
    return f"{start}, as are the earlier jobs that fill in for it, so items may be missing."


def _why_stale(tx: Transaction, job: Job, status: ScheduleStatus | None) -> str:
    if status is None:
        return "It has been removed, so its items are no longer updated."
    if status.record.failures:
        return "Its last job failed, so its items are from an earlier one."
    if status.last_window == Completeness.NONE:
        _, empty = listings.latest_gap(tx, status.schedule.name)
        if empty and empty.planned_at > job.as_of:
            return "Its last window has no data, so its items are from an earlier one."
    if status.is_late:
        return f"It has had no success within {status.schedule.spec.fresh_within}."
    return ""


def _view(source: Source) -> SourceView:
    job = source.jobs.job if source.jobs else None
    return SourceView(
        schedule=source.schedule,
        job=job.id if job else None,
        as_of=job.as_of if job else None,
        key=job.spec.key_fields if job else [],
        items=source.items,
        gap=source.gap,
        message=source.message,
    )
