"""Computes a chart of one field over time, as SVG paths in a box of 1000 by 1000.

A value is drawn level until the next run. A line ends where a run has no value.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from statistics import median_low

from scheduler.services.timelines import Sample

SIZE = 1000
MAX_STEPS = 250  # a line that changes more often is drawn in columns
COLUMN_WIDTH = 5
MIN_MARK_WIDTH = 3
VALUE_INTERVALS = 4
TIME_LABELS = 5
MIN_SPAN = timedelta(seconds=4)

Point = tuple[float, float | None]


@dataclass(frozen=True)
class Line:
    style: int
    path: str
    ranges: str
    """For a line that is drawn in columns, a stroke from each one's lowest to its highest value."""
    end: str
    """A dot, if the last run has a value."""


@dataclass(frozen=True)
class LineChart:
    field: str
    lines: list[Line]
    gaps: str
    """The first line's gaps, as areas that are true to scale."""
    gap_marks: str
    """The same gaps, each wide enough to be seen."""
    value_labels: list[str]
    """Evenly spaced, from the top down."""
    times: list[datetime]
    lowest: str
    highest: str
    """With ``lowest``, the first line's range."""

    @property
    def is_condensed(self) -> bool:
        return any(line.ranges for line in self.lines)

    @property
    def spans_days(self) -> bool:
        return self.times[1] - self.times[0] >= timedelta(days=1)


def draw(field: str, series: Sequence[Sequence[Sample]], now: datetime) -> LineChart:
    """``series`` has each line's samples. The first must have a value for the field."""
    start, span = _time_range([each for each in series if each], now)
    lines = [
        [(SIZE * ((each.at - start) / span), each.numbers.get(field)) for each in samples]
        for samples in series
    ]
    first = lines[0]
    own = [value for _, value in first if value is not None]
    values = [value for points in lines for _, value in points if value is not None]
    ticks = _value_ticks(min(values), max(values))

    def to_y(value: float) -> int:
        return round(SIZE * (ticks[-1] - value) / (ticks[-1] - ticks[0]))

    decimals = max(0, -math.floor(math.log10(ticks[1] - ticks[0]) + 1e-6))
    gaps = list(_gaps(first))
    return LineChart(
        field,
        [_line(style, points, to_y) for style, points in enumerate(lines)],
        gaps=_areas([gap for gap in gaps if gap[1] - gap[0] >= 1]),
        gap_marks=_areas(_widened(gaps)),
        value_labels=[_label(tick, decimals) for tick in reversed(ticks)],
        times=[start + span * number / (TIME_LABELS - 1) for number in range(TIME_LABELS)],
        lowest=f"{min(own):,.12g}",
        highest=f"{max(own):,.12g}",
    )


def _time_range(series: Sequence[Sequence[Sample]], now: datetime) -> tuple[datetime, timedelta]:
    """The chart ends at the last run, or now if the first line ends in a gap that still lasts."""
    start, end = min(each[0].at for each in series), max(each[-1].at for each in series)
    end = max(end, now) if series[0][-1].absence else end
    span = max(end - start, MIN_SPAN)
    return end - span, span


def _value_ticks(low: float, high: float) -> list[float]:
    """Return round values, evenly spaced, that include the range."""
    if high - low <= max(abs(high) * 1e-9, 1e-100):
        margin = abs(high) / 10 if abs(high) > 1e-100 else 1
        low, high = low - margin, high + margin
    rough = (high - low) / VALUE_INTERVALS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    return [step * each for each in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _label(value: float, decimals: int) -> str:
    return f"{value:,.{decimals}f}" if abs(value) < 1e12 and decimals < 9 else f"{value:.10g}"


def _line(style: int, points: Sequence[Point], to_y: Callable[[float], int]) -> Line:
    steps = [next(same) for _, same in groupby(points, key=lambda point: point[1])]
    steps, ranges = _in_columns(points) if len(steps) > MAX_STEPS else (steps, [])
    path, is_drawing = [], False
    for x, value in [*steps, *points[-1:]]:
        if is_drawing:
            path.append(f"H{x:.1f}")
        if value is not None:
            path.append(f"V{to_y(value)}" if is_drawing else f"M{x:.1f} {to_y(value)}")
        is_drawing = value is not None
    x, value = points[-1] if points else (0, None)
    end = "" if value is None else f"M{x:.1f} {to_y(value)}h0"
    strokes = (f"M{x:.1f} {to_y(low)}V{to_y(high)}" for x, low, high in ranges)
    return Line(style, "".join(path), "".join(strokes), end)


def _in_columns(points: Sequence[Point]) -> tuple[list[Point], list[tuple[float, float, float]]]:
    """Return each column's median, and the middle, lowest and highest of those that vary."""
    steps: list[Point] = []
    ranges = []
    for number, group in groupby(points, key=lambda point: point[0] // COLUMN_WIDTH):
        column = list(group)
        known = [(x, value) for x, value in column if value is not None]
        values = [value for _, value in known]
        if known:
            steps.append((known[0][0], median_low(values)))
        if column[-1][1] is None:
            steps.append((known[-1][0] if known else column[0][0], None))
        if len(set(values)) > 1:
            ranges.append(((number + 0.5) * COLUMN_WIDTH, min(values), max(values)))
    return steps, ranges


def _gaps(points: Sequence[Point]) -> Iterator[tuple[float, float]]:
    start = None
    for x, value in points:
        if value is None and start is None:
            start = x
        elif value is not None and start is not None:
            yield start, x
            start = None
    if start is not None:
        yield start, SIZE


def _widened(gaps: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Give each gap a minimum width, and join those that then overlap."""
    marks: list[tuple[float, float]] = []
    for start, end in gaps:
        start = min(start, SIZE - MIN_MARK_WIDTH)
        end = max(end, start + MIN_MARK_WIDTH)
        if marks and start <= marks[-1][1]:
            start = marks.pop()[0]
        marks.append((start, end))
    return marks


def _areas(spans: Sequence[tuple[float, float]]) -> str:
    return "".join(f"M{start:.1f} 0V{SIZE}H{end:.1f}V0z" for start, end in spans)
