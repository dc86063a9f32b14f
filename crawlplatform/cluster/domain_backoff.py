"""Decides how a domain's responses slow down or pause the requests to it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from crawlplatform.backoff import exponential

REFUSALS = (429, 503)
MAX_RETRY_AFTER = 3600.0
FIRST_REFUSAL_PAUSE = 1.0
FIRST_FAILURE_PAUSE = 10.0
MAX_PAUSE = 300.0
FAILURES_BEFORE_PAUSE = 10
MAX_SLOWDOWN = 16.0
RECOVERY_FACTOR = 0.85


@dataclass(frozen=True)
class BackoffState:
    strikes: int = 0  # the number of pauses since the last successful response
    slowdown: float = 1.0  # the domain's rate and concurrency are divided by this


@dataclass(frozen=True)
class BackoffStep:
    state: BackoffState
    pause: float = 0.0
    cause: str = ""
    in_a_row: int = 1
    """The step applies only after this many in a row. The rate limiter counts them, across jobs."""


def is_server_failure(status: int | None) -> bool:
    """``None`` stands for no response at all."""
    return status is None or status == 429 or status >= 500


def next_step(
    state: BackoffState, status: int | None, retry_after: float | None = None
) -> BackoffStep:
    if not is_server_failure(status):
        return BackoffStep(BackoffState(slowdown=max(1.0, state.slowdown * RECOVERY_FACTOR)))
    worse = BackoffState(state.strikes + 1, slowdown=min(2 * state.slowdown, MAX_SLOWDOWN))
    first = FIRST_REFUSAL_PAUSE if status in REFUSALS else FIRST_FAILURE_PAUSE
    pause = exponential(worse.strikes, first=first, maximum=MAX_PAUSE)
    if status in REFUSALS:
        pause = min(retry_after or pause, MAX_RETRY_AFTER)
        return BackoffStep(worse, pause, f"it answered HTTP {status}")
    cause = f"{FAILURES_BEFORE_PAUSE} requests in a row failed"
    return BackoffStep(worse, pause, cause, FAILURES_BEFORE_PAUSE)


def parse_retry_after(value: str, *, date: str, now: datetime) -> float | None:
    """Return seconds. A date is compared with the response's own Date, since clocks differ."""
    with suppress(ValueError):
        return seconds if (seconds := float(value)) > 0 else None
    if (until := _parse_date(value)) is None:
        return None
    seconds = (until - (_parse_date(date) or now)).total_seconds()
    return seconds if seconds > 0 else None


def _parse_date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
