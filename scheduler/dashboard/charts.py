"""Computes the dashboard's bar chart and sparklines."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from scheduler.policy.states import State

BARS = 40
MIN_SPAN = timedelta(minutes=10)


@dataclass
class Bar:
    succeeded: int = 0
    failed: int = 0


@dataclass(frozen=True)
class Throughput:
    since: datetime
    step: timedelta
    bars: list[Bar]
    items: int

    @property
    def tallest(self) -> int:
        return max(bar.succeeded + bar.failed for bar in self.bars)


def throughput(
    ended: Sequence[tuple[datetime, State, int]], now: datetime, *, is_complete: bool
) -> Throughput:
    """Count ended jobs, given newest first, in bars of equal time.

    If the list is not complete, the chart starts at its oldest job.
    """
    span = now - ended[-1][0] if ended else timedelta()
    span = max(span, MIN_SPAN if is_complete else timedelta(seconds=1))
    bars, since = [Bar() for _ in range(BARS)], now - span
    for at, state, _ in ended:
        bar = bars[min(BARS - 1, int((at - since) / span * BARS))]
        bar.succeeded += state == State.SUCCEEDED
        bar.failed += state == State.FAILED
    items = sum(items for _, state, items in ended if state == State.SUCCEEDED)
    return Throughput(since, span / BARS, bars, items)


def sparkline(values: Sequence[float]) -> str:
    """Return a polyline's points in a box of 100 by 100.

    The scale starts at zero, so that small changes look small.
    """
    top, last = max(values) or 1, max(1, len(values) - 1)
    points = (f"{100 * n / last:.0f},{92 - 84 * value / top:.0f}" for n, value in enumerate(values))
    return " ".join(points)
