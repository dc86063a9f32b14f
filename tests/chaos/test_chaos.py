from datetime import UTC, datetime, timedelta

import pytest

from tests.chaos.audit import check_schedule
from tests.chaos.run import Plan, run_chaos


@pytest.mark.servers
@pytest.mark.long
def test_a_short_chaos_run_breaks_no_guarantee(tmp_path):
    result = run_chaos(tmp_path, faults=12, seed=1)

    assert result.violations == []
    assert result.faults.total() == 12


@pytest.mark.parametrize(
    ("seconds", "clean"),
    [([0, 5, 10], True), ([0, 10], False), ([0, 5], False), ([0, 5, 5, 10], False)],
)
def test_the_audit_notices_a_missing_or_doubled_tick(seconds, clean):
    first = datetime(2027, 1, 1, tzinfo=UTC)
    end = first + timedelta(seconds=11)
    skipped = {"outcome": "skipped", "message": "Busy.", "job": None}
    windows = [skipped | {"planned_at": str(first + timedelta(seconds=n))} for n in seconds]

    assert (list(check_schedule(Plan(5, first, end, end), windows, [])) == []) == clean
