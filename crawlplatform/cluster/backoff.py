"""How a domain's answers change the pace at which it is asked."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

REFUSALS = (429, 503)
LONGEST_RETRY_AFTER = 3600.0
FIRST_BACKOFF = 1.0
FIRST_REST = 10.0
LONGEST_BACKOFF = 300.0
FAILURES_BEFORE_REST = 10
MOST_SLOWDOWN = 16.0
RECOVERY = 0.85


@dataclass(frozen=True)
class Health:
    strikes: int = 0
    """Pauses since the last good answer."""
    slowdown: float = 1.0
    """The domain's rate and concurrency are divided by this."""


@dataclass(frozen=True)
class Reaction:
    health: Health
    pause: float = 0.0
    cause: str = ""
    in_a_row: int = 1
    """It applies only to the last of so many like it. The ledger counts, since requests overlap."""


def is_trouble(status: int | None) -> bool:
    """``None`` stands for no response at all."""
    return status is None or status == 429 or status >= 500


def react(health: Health, status: int | None, retry_after: float | None = None) -> Reaction:
    if not is_trouble(status):
        return Reaction(Health(slowdown=max(1.0, health.slowdown * RECOVERY)))
    struck = Health(health.strikes + 1, slowdown=min(2 * health.slowdown, MOST_SLOWDOWN))
    if status in REFUSALS:
        pause = retry_after or _doubling(FIRST_BACKOFF, health.strikes)
        return Reaction(struck, min(pause, LONGEST_RETRY_AFTER), f"it answered HTTP {status}")
    cause = f"{FAILURES_BEFORE_REST} requests in a row failed"
    return Reaction(struck, _doubling(FIRST_REST, health.strikes), cause, FAILURES_BEFORE_REST)


def parse_retry_after(value: str, *, date: str, now: datetime) -> float | None:
    """In seconds. A date is measured against the response's own Date, since clocks differ."""
    with suppress(ValueError):
        return seconds if (seconds := float(value)) > 0 else None
    if (until := _moment(value)) is None:
        return None
    seconds = (until - (_moment(date) or now)).total_seconds()
    return seconds if seconds > 0 else None


def _moment(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _doubling(first: float, times: int) -> float:
    return min(first * 2.0 ** min(times, 20), LONGEST_BACKOFF)
