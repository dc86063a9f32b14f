"""Checks that each failure stayed where it was: the canary's ticks, and the limited site's rate."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta

from tests.chaos.faults import CENTRAL, MAY_EXCEED_LIMIT

# A job that began this long before a central fault may be caught by it.
LEAD = timedelta(seconds=5)
# After one, a scheduler starts or takes over, nodes find it, and a lost attempt is retried.
RECOVERY = timedelta(seconds=20)


def judged_windows(plan, windows, injections):
    """Return the canary's windows that no central fault can have touched."""
    outages = [(i.start - LEAD, i.end + RECOVERY) for i in injections if i.fault in CENTRAL]
    judged, is_excused = [], False
    for window in windows:
        planned = datetime.fromisoformat(window["planned_at"])
        follows_excused_job = is_excused and window["outcome"] == "skipped"
        is_excused = follows_excused_job or any(start <= planned <= end for start, end in outages)
        if not is_excused and plan.first <= planned <= plan.paused_after:
            judged.append(window)
    return judged


def check_canary(windows):
    for window in windows:
        if window["outcome"] != "complete":
            yield f"canary: {window['planned_at']} is {window['outcome']}: {window['message']}"


def check_limit(times, injections, *, rate, concurrency):
    """``times`` are the sorted Unix times at which requests reached the site."""
    # TCP waits twice as long before each retransmission, so a cut's packets can be that much later.
    excuses = [
        (each.start.timestamp() - 1, (each.end + (each.end - each.start)).timestamp() + 2)
        for each in injections
        if each.fault in MAY_EXCEED_LIMIT
    ]
    for index, time in enumerate(times):
        allowed = rate + concurrency * any(start <= time <= end for start, end in excuses)
        if (seen := bisect_left(times, time + 1) - index) > allowed:
            yield f"the site saw {seen} requests within 1 s of {datetime.fromtimestamp(time, UTC)}"
