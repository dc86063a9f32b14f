"""Decides when to ask an attempt to stop, and when to declare it lost."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Reason
from scheduler.policy.units import parse_duration, show_duration
from scheduler.policy.verdict import Verdict

CLAIM_TIMEOUT = timedelta(seconds=15)
LOAD_TIMEOUT = timedelta(seconds=20)
EXIT_TIMEOUT = timedelta(seconds=10)
MAX_NODE_SILENCE = timedelta(seconds=10)
STOP_GRACE = timedelta(seconds=10)
NODES_PER_SECOND, IDLE_REPORT_SECONDS, MAX_REPORT_SECONDS = 25, 2, 3
HEARTBEATS_PER_SECOND, MAX_HEARTBEAT_SECONDS = 10, 6


@dataclass(frozen=True)
class AttemptActivity:
    """The signs of life of a running attempt."""

    node: str
    started_at: datetime
    last_contact_at: datetime
    progressed_at: datetime
    loading: bool
    """Its process has not yet sent a first heartbeat."""
    reported: bool
    stop_requested_at: datetime | None


@dataclass(frozen=True)
class LivenessClock:
    now: datetime
    since: datetime
    """The end of the last scheduler outage. An attempt's silence counts only from then, because
    its earlier heartbeats may have had nobody to receive them."""
    lost_after: timedelta

    def elapsed(self, moment: datetime) -> timedelta:
        return self.now - max(moment, self.since)


def report_interval(nodes: int, *, is_idle: bool = False) -> timedelta:
    """A large fleet reports less often, since its reports are most of the schedulers' work."""
    shortest = IDLE_REPORT_SECONDS if is_idle else 1
    return timedelta(seconds=min(max(nodes / NODES_PER_SECOND, shortest), MAX_REPORT_SECONDS))


def heartbeat_interval(lost_after: timedelta, attempts: int = 1) -> timedelta:
    """The more attempts are running, the less often each new one reports, and sends its results."""
    seconds = min(max(attempts / HEARTBEATS_PER_SECOND, 2), MAX_HEARTBEAT_SECONDS)
    return min(lost_after / 5, timedelta(seconds=seconds))


def reason_to_give_up(activity: AttemptActivity, clock: LivenessClock) -> Verdict | None:
    """Normally the node reports an attempt's exit. This detects that it never will."""
    overdue = (
        activity.stop_requested_at
        and clock.elapsed(activity.stop_requested_at) > STOP_GRACE + EXIT_TIMEOUT
    )
    if not overdue and clock.elapsed(activity.last_contact_at) <= _allowed_silence(activity, clock):
        return None
    silence = show_duration(clock.now - activity.last_contact_at)
    return Verdict(
        Reason.LOST,
        f"Nothing was heard from the attempt for {silence}. "
        f"Check that {activity.node} is up and can reach the scheduler.",
    )


def reason_to_stop(
    spec: JobSpec, activity: AttemptActivity, clock: LivenessClock
) -> Verdict | None:
    # After an outage, an attempt first gets the chance to deliver its buffered results.
    if activity.reported or activity.stop_requested_at or activity.last_contact_at < clock.since:
        return None
    if spec.timeout and clock.now - activity.started_at > parse_duration(spec.timeout):
        return Verdict(
            Reason.TIMEOUT,
            f"The attempt ran past its timeout of {spec.timeout}. Raise timeout, or crawl less.",
        )
    # Measured to the last heartbeat: an attempt that has fallen silent is lost, not stalled.
    without_progress = activity.last_contact_at - max(activity.progressed_at, clock.since)
    if without_progress > parse_duration(spec.stall_after):
        return Verdict(
            Reason.STALLED,
            f"The attempt was alive but made no progress for {spec.stall_after}. Look for a "
            "callback or pipeline that never returns, or raise stall_after.",
        )
    return None


def _allowed_silence(activity: AttemptActivity, clock: LivenessClock) -> timedelta:
    if activity.reported:
        return EXIT_TIMEOUT
    return max(clock.lost_after, LOAD_TIMEOUT) if activity.loading else clock.lost_after
