"""A schedule's track record, and the alerts that follow from it."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel

from crawlplatform.versions import Since
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.states import Completeness, Reason, TickState

RECENT_JOBS = 20
MAX_PAUSES = 50
FAILED_CHECKS = (
    Reason.NO_ITEMS,
    Reason.TOO_FEW_ITEMS,
    Reason.TOO_MANY_ERRORS,
    Reason.MISSING_FIELDS,
    Reason.BAD_VALUES,
    Reason.UNUSUAL,
)
# A gap alert closes only after several successes, so that a schedule that loses every other window
# has one alert and not many.
SUCCESSES_AFTER_GAP = 3
OLD_GAP = timedelta(hours=1)


class Condition(StrEnum):
    """A schedule's state in one word. The first that applies is used."""

    PAUSED = "paused"
    FAILING = "failing"
    CACHED = "cached"
    LATE = "late"
    GAPS = "gaps"
    """Its last window that has ended has no data."""
    PARTIAL = "partial"
    HEALTHY = "healthy"
    NEW = "new"


class JobResult(BaseModel, frozen=True):
    """The outcome of a job that succeeded or failed."""

    job: str
    good: bool
    reason: Reason
    message: str
    at: datetime
    seconds: float
    items: int
    cpu_seconds: float
    peak_memory: int


class Pause(BaseModel, frozen=True):
    since: Annotated[datetime, Since("0.2.0")]
    until: Annotated[datetime | None, Since("0.2.0")] = None
    """None while the pause lasts."""


class ScheduleHealth(BaseModel, frozen=True):
    last: JobResult | None = None
    recent: tuple[bool, ...] = ()
    """Whether each recent job succeeded, oldest first."""
    failures: int = 0
    """The number of failed jobs in a row."""
    succeeded_at: datetime | None = None
    """A job whose pages all came from the project's HTTP cache does not count."""
    cached_since: Annotated[datetime | None, Since("0.2.0")] = None
    """When the first such job succeeded, if no success has reached the site since."""
    watched_since: datetime | None = None
    """When the schedule was created or resumed, or None while it is paused."""
    pauses: Annotated[tuple[Pause, ...], Since("0.2.0")] = ()
    """The latest pauses, oldest first."""
    gaps: dict[TickState, int] = {}
    gap_at: datetime | None = None
    successes_since_gap: int = 0

    @property
    def success_ratio(self) -> float | None:
        return sum(self.recent) / len(self.recent) if self.recent else None

    def after(self, result: JobResult, *, from_cache: bool = False) -> "ScheduleHealth":
        """Add a result. A job that is accepted has a second result, which replaces its first."""
        again = self.last is not None and self.last.job == result.job
        recent = (*(self.recent[:-1] if again else self.recent), result.good)[-RECENT_JOBS:]
        cached_since = (self.cached_since or result.at) if from_cache else None
        return self.model_copy(
            update={
                "last": result,
                "recent": recent,
                "failures": 0 if result.good else self.failures + 1,
                "succeeded_at": result.at if result.good and not from_cache else self.succeeded_at,
                "cached_since": cached_since if result.good else self.cached_since,
                "successes_since_gap": self.successes_since_gap + result.good,
            }
        )

    def watching(self, now: datetime, *, paused: bool) -> "ScheduleHealth":
        since, pauses = None if paused else self.watched_since or now, self.pauses
        if paused and self.watched_since:
            pauses = (*pauses, Pause(since=now))[-MAX_PAUSES:]
        elif not paused and pauses and pauses[-1].until is None:
            pauses = (*pauses[:-1], Pause(since=pauses[-1].since, until=now))
        return self.model_copy(update={"watched_since": since, "pauses": pauses})

    def pauses_within(self, since: datetime | None, before: datetime | None) -> list[Pause]:
        """Return the pauses that last beyond ``since``, and that began before ``before``."""
        lasting = (
            each for each in self.pauses if not (since and each.until and each.until <= since)
        )
        return [each for each in lasting if not before or each.since < before]

    def after_gaps(self, state: TickState, count: int, now: datetime) -> "ScheduleHealth":
        gaps = self.gaps | {state: self.gaps.get(state, 0) + count}
        return self.model_copy(update={"gaps": gaps, "gap_at": now, "successes_since_gap": 0})

    def no_later_than(self, now: datetime) -> "ScheduleHealth":
        """Replace each time that is in the future, because the clock has been set back, by now."""
        future = (name for name, value in self if isinstance(value, datetime) and value > now)
        return self.model_copy(update=dict.fromkeys(future, now))

    def has_recovered_from_gaps(self, now: datetime) -> bool:
        old = self.gap_at is None or now - self.gap_at >= OLD_GAP
        return self.successes_since_gap >= (1 if old else SUCCESSES_AFTER_GAP)

    def stale_at(self, fresh_within: timedelta | None) -> datetime | None:
        """Without ``fresh_within``, a schedule is stale only once it stops reaching its site."""
        if self.watched_since is None:
            return None
        if fresh_within is None:
            return self.cached_since
        return max(self.watched_since, self.succeeded_at or self.watched_since) + fresh_within


def condition_of(
    record: ScheduleHealth, last_window: Completeness | None, *, paused: bool, is_late: bool
) -> Condition:
    applies = {
        Condition.PAUSED: paused,
        Condition.FAILING: record.failures,
        Condition.CACHED: record.cached_since,
        Condition.LATE: is_late,
        Condition.GAPS: last_window == Completeness.NONE,
        Condition.PARTIAL: last_window == Completeness.PARTIAL,
        Condition.HEALTHY: record.last,
    }
    return next((each for each, is_so in applies.items() if is_so), Condition.NEW)


def failing_incident(name: str, record: ScheduleHealth, alert_after: int) -> Incident | None:
    """A failed data check alerts at once, because the site has changed and will not change back."""
    if (last := record.last) is None or last.good or not alert_after:
        return None
    if record.failures >= alert_after:
        times = "" if record.failures == 1 else f" {record.failures} times in a row"
        title = f"{name} has failed{times}"
    elif last.reason in FAILED_CHECKS:
        title = f"{name} has failed a check"
    else:
        return None
    return Incident(AlertKind.FAILING, name, title, last.message, f"/jobs/{last.job}")


def stale_incident(name: str, record: ScheduleHealth, fresh_within: str | None) -> Incident:
    if record.cached_since and record.last:
        title = f"{name} is not reaching its site"
        cause = (
            f"Since {record.cached_since:%Y-%m-%d %H:%M} UTC, its successful jobs have had all of "
            f"their pages from the project's HTTP cache. Its last job: {record.last.message}"
        )
        return Incident(AlertKind.STALE, name, title, cause, f"/schedules/{name}")
    if record.succeeded_at:
        cause = f"Its last success was at {record.succeeded_at:%Y-%m-%d %H:%M} UTC."
    else:
        cause = "It has never succeeded."
    if record.last and not record.last.good:
        cause += f" Its last job failed: {record.last.message}"
    title = f"{name} has had no success within {fresh_within}"
    return Incident(AlertKind.STALE, name, title, cause, f"/schedules/{name}")


def gaps_incident(name: str, tally: Mapping[str, int], why: str) -> Incident:
    """``tally`` has the number of windows that were missed, and of those that were skipped."""
    losses = (
        f"{state} {'a window' if count == 1 else f'{count:,} windows'}"
        for state, count in sorted(tally.items())
    )
    cause = why if sum(tally.values()) == 1 else f"The latest: {why}"
    return Incident(
        AlertKind.GAPS, name, f"{name} has {' and '.join(losses)}", cause, f"/schedules/{name}"
    )
