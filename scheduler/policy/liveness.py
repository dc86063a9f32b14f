"""When to stop an attempt, and when to give one up."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from scheduler.policy.quantities import parse_duration, show_duration
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Reason
from scheduler.policy.verdict import Verdict

CLAIM_TIMEOUT = timedelta(seconds=15)
LOAD_TIMEOUT = timedelta(seconds=20)
EXIT_TIMEOUT = timedelta(seconds=10)
MAX_NODE_SILENCE = timedelta(seconds=10)
STOP_GRACE = timedelta(seconds=10)


@dataclass(frozen=True)
class AttemptActivity:
    """The signs of life of a running attempt."""

    node: str
    started_at: datetime
    heard_at: datetime
    progressed_at: datetime
    loading: bool
    """Its process has not yet sent a first heartbeat."""
    reported: bool
    stop_asked_at: datetime | None


@dataclass(frozen=True)
class LivenessClock:
    now: datetime
    since: datetime
    """From when the scheduler has been listening without a break. Silence counts only from then,
    because before it there may have been nobody to hear."""
    lost_after: timedelta

    def elapsed(self, moment: datetime) -> timedelta:
        return self.now - max(moment, self.since)


def heartbeat_interval(lost_after: timedelta) -> timedelta:
    return min(lost_after / 5, timedelta(seconds=2))


def reason_to_give_up(signs: AttemptActivity, watch: LivenessClock) -> Verdict | None:
    """Normally the node reports the exit. This is for when it never will."""
    overdue = signs.stop_asked_at and watch.elapsed(signs.stop_asked_at) > STOP_GRACE + EXIT_TIMEOUT
    if not overdue and watch.elapsed(signs.heard_at) <= _patience(signs, watch):
        return None
    return Verdict(
        Reason.LOST,
        f"Nothing was heard from the attempt for {show_duration(watch.now - signs.heard_at)}. "
        f"Check that {signs.node} is up and can reach the scheduler.",
    )


def reason_to_stop(spec: JobSpec, signs: AttemptActivity, watch: LivenessClock) -> Verdict | None:
    # After an outage, an attempt first gets the chance to deliver what it was holding.
    if signs.reported or signs.stop_asked_at or signs.heard_at < watch.since:
        return None
    if spec.timeout and watch.now - signs.started_at > parse_duration(spec.timeout):
        return Verdict(
            Reason.TIMEOUT,
            f"The attempt ran past its timeout of {spec.timeout}. Raise timeout, or crawl less.",
        )
    # Measured to the last heartbeat: an attempt that has fallen silent is lost, not stalled.
    if signs.heard_at - max(signs.progressed_at, watch.since) > parse_duration(spec.stall_after):
        return Verdict(
            Reason.STALLED,
            f"The attempt was alive but made no progress for {spec.stall_after}. Look for a "
            "callback or pipeline that never returns, or raise stall_after.",
        )
    return None


def _patience(signs: AttemptActivity, watch: LivenessClock) -> timedelta:
    if signs.reported:
        return EXIT_TIMEOUT
    return max(watch.lost_after, LOAD_TIMEOUT) if signs.loading else watch.lost_after
