import random
import re
from datetime import UTC, datetime, timedelta

from hypothesis import given, seed
from hypothesis import strategies as st

from scheduler.dashboard import line_chart
from scheduler.services.timelines import Absence, Sample

START = datetime(2027, 1, 1, tzinfo=UTC)


def hourly(values):
    for hours, value in enumerate(values):
        at = START + timedelta(hours=hours)
        yield Sample(at, {}, Absence.NO_DATA) if value is None else Sample(at, {"price": value})


def draw(*lines):
    series = [list(hourly(values)) for values in lines]
    return line_chart.draw("price", series, series[0][-1].at)


def test_a_line_is_level_between_runs_and_stops_at_a_gap():
    chart = draw([10, 20, None, None, 30, 30], [])

    assert chart.value_labels == ["30", "25", "20", "15", "10"]
    assert chart.lines[0].path == "M0.0 1000H200.0V500H400.0M800.0 0H1000.0V0"
    assert chart.gaps == chart.gap_marks == "M400.0 0V1000H800.0V0z"
    assert (chart.lines[1].path, chart.is_condensed) == ("", False)


def test_a_single_run_is_a_dot_and_a_last_run_without_data_is_marked():
    assert draw([5]).lines[0].end == "M1000.0 500h0"
    ended = draw([5, None])
    assert (ended.lines[0].end, ended.gap_marks) == ("", "M997.0 0V1000H1000.0V0z")


def test_a_noisy_year_stays_small_and_keeps_its_extremes_and_its_shortest_gap():
    chance = random.Random(1)
    values = [chance.uniform(40, 60) for _ in range(8760)]
    values[1000], values[2000], values[4380] = 0, 100, None
    values[6000:6500] = [None] * 500

    chart = draw(values)

    [line] = chart.lines
    assert len(line.path + line.ranges) < 8000
    assert (" 1000V" in line.ranges, "V0M" in line.ranges) == (True, True)
    assert chart.gap_marks.startswith("M500.1 0V1000H503.1V0zM685.0")
    assert not [x for x in re.findall(r"[HM]([\d.]+)", line.path) if 686 < float(x) < 742]


@seed(1)
@given(st.lists(st.floats(-1e99, 1e99) | st.integers(-9, 9), min_size=1, max_size=5))
def test_any_values_fit_between_a_few_distinct_labels(values):
    chart = draw(values)

    assert 2 <= len(set(chart.value_labels)) == len(chart.value_labels) <= 7
    heights = re.findall(r"[V ](-?\d+)", chart.lines[0].path)
    assert all(0 <= int(each) <= 1000 for each in heights)
