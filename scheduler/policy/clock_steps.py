"""Notices when a clock is stepped, by comparing its readings with the monotonic clock."""

from dataclasses import dataclass
from datetime import datetime, timedelta

MIN_STEP = timedelta(seconds=1)


@dataclass(frozen=True)
class ClockReading:
    """A time that was read at some moment between two monotonic times."""

    time: datetime
    asked_at: float
    answered_at: float


def step_between(earlier: ClockReading, later: ClockReading) -> timedelta:
    """Return by how much the clock was stepped at least, or zero if that is under ``MIN_STEP``.

    A slow answer leaves open when the clock was read, so it is never mistaken for a step.
    """
    shown = later.time - earlier.time
    shortest = timedelta(seconds=later.asked_at - earlier.answered_at)
    longest = timedelta(seconds=later.answered_at - earlier.asked_at)
    step = shown - min(max(shown, shortest), longest)
    return step if abs(step) > MIN_STEP else timedelta()
