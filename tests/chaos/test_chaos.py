import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.chaos.audit import check_schedule
from tests.chaos.faults import processes
from tests.chaos.isolation import check_canary, check_limit, judged_windows
from tests.chaos.run import Injection
from tests.chaos.workload import Plan
from tests.support.cluster import ROOT

FIRST = datetime(2026, 1, 1, tzinfo=UTC)


def at(seconds):
    return FIRST + timedelta(seconds=seconds)


def window(seconds, outcome="skipped"):
    return {"planned_at": str(at(seconds)), "outcome": outcome, "message": "Why.", "job": None}


@pytest.mark.servers
@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it needs network namespaces")
def test_a_short_chaos_run_breaks_no_guarantee():
    """The other tests load the machine, so the canary's jobs cannot be expected to be on time."""
    command = [sys.executable, "-m", "tests.chaos", "--faults", "12", "--no-canary"]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.stdout.endswith("\n0 violations\n"), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("seconds", "clean"),
    [
        ([0, 5, 10], True),
        ([0, 10], False),
        ([0, 5], False),
        ([0, 5, 5, 10], False),
        ([0, 5, 10, 3600], False),
    ],
)
def test_the_audit_notices_a_missing_doubled_or_future_tick(seconds, clean):
    plan = Plan(5, FIRST, at(11), at(11))

    assert (list(check_schedule(plan, list(map(window, seconds)), [])) == []) == clean


@pytest.mark.parametrize(
    ("fault", "violations"), [(processes.kill_scheduler, 1), (processes.freeze_redis, 2)]
)
def test_only_a_central_fault_excuses_a_gap_of_the_canary(fault, violations):
    windows = [window(0, "missed"), window(100, "complete"), window(200, "missed")]

    judged = judged_windows(Plan(100, FIRST, at(200)), windows, [Injection(fault, at(0), at(5))])

    assert len(list(check_canary(judged))) == violations


@pytest.mark.parametrize(
    ("count", "fault", "clean"),
    [
        (10, processes.freeze_redis, True),
        (11, processes.freeze_redis, False),
        (14, processes.wipe_redis, True),
        (15, processes.wipe_redis, False),
    ],
)
def test_the_audit_notices_a_second_over_the_limit(count, fault, clean):
    times = [FIRST.timestamp() + number / count for number in range(count)]

    found = check_limit(times, [Injection(fault, at(0), at(0))], rate=10, concurrency=4)

    assert (list(found) == []) == clean
