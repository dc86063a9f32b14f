"""Decides whether a due tick runs, waits, is skipped or is missed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from scheduler.policy.states import CatchUp, TickState

MIN_LEEWAY = timedelta(seconds=2)
MAX_LEEWAY = timedelta(seconds=30)

NO_LEADER = "No scheduler was leading at the time"
CLOCK_JUMPED = "The database's clock jumped past the time, or its machine was asleep"
DISK_FULL = "The database's disk was full at the time"


@dataclass(frozen=True)
class Outage:
    """A period in which no tick could be recorded, and why."""

    start: datetime
    end: datetime | None
    cause: str

    def covers(self, moment: datetime) -> bool:
        return self.start <= moment <= (self.end or moment)


@dataclass(frozen=True)
class TickDecision:
    state: TickState
    late: bool
    message: str = ""


def decide(
    planned: datetime,
    following: datetime,
    now: datetime,
    *,
    catch_up: CatchUp,
    active_job: str | None,
    behind: bool,
    outages: Sequence[Outage] = (),
) -> TickDecision:
    """``behind`` says that the schedule is still catching up on earlier ticks."""
    late = now - planned > leeway(following - planned)
    cause = next((each.cause for each in outages if each.covers(planned)), NO_LEADER)
    if late and catch_up == CatchUp.NONE:
        return TickDecision(TickState.MISSED, late, f'{cause}, and catch_up is "none".')
    if late and catch_up == CatchUp.LATEST and following <= now:
        return TickDecision(
            TickState.MISSED, late, f"{cause}, and only the latest window is caught up."
        )
    # Ticks that fall due while the schedule is catching up wait for their turn, and are not
    # skipped.
    if active_job and not late and not behind:
        return TickDecision(TickState.SKIPPED, late, f"Job {active_job} was still active.")
    return TickDecision(TickState.PENDING, late, "Waiting for the schedule's previous job to end.")


def leeway(interval: timedelta) -> timedelta:
    """How late a tick may be and still count as on time, for example after a failover."""
    return min(max(interval / 10, MIN_LEEWAY), MAX_LEEWAY)


def max_pending(catch_up: CatchUp) -> int:
    return 1000 if catch_up == CatchUp.ALL else 1
