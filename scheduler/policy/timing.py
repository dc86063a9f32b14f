"""When a schedule is due, as APScheduler triggers.

APScheduler's own CronTrigger is not cron: it counts weekdays from Monday, demands both day fields,
and skips or doubles runs when the clocks change. cronsim behaves as Debian's cron does.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from apscheduler.triggers.base import BaseTrigger
from cronsim import CronSim, CronSimError

from crawlplatform.errors import InvalidError
from scheduler.policy.units import show_duration

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
RANGES = {
    "minute": "0-59",
    "hour": "0-23",
    "day-of-month": "a day that its months have, 1-31",
    "month": "1-12 or jan-dec",
    "day-of-week": "0-7 or sun-sat",
}


class Trigger(BaseTrigger):
    description: str

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        while (moment := self.get_next_fire_time(moment, moment)) is not None:
            yield moment

    def next_after(self, moment: datetime) -> datetime:
        return next(self.times_after(moment))


class CronTrigger(Trigger):
    def __init__(self, line: str, timezone: str = "UTC", *, field: str = "cron") -> None:
        self._zone = _zone(timezone)
        self._line = NICKNAMES.get(line.strip().lower(), line)
        self.description = f"{_explain(self._line, field)} ({timezone})"

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        return _next_time(self._line, self._zone, (previous or now).astimezone(UTC))


class IntervalTrigger(Trigger):
    """Multiples of the interval since 1970, so that windows never drift and "1h" is on the hour."""

    def __init__(self, interval: timedelta) -> None:
        self._interval = interval
        self.description = f"Every {show_duration(interval)}"

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        return EPOCH + (((previous or now) - EPOCH) // self._interval + 1) * self._interval


class ShiftedTrigger(Trigger):
    """Fires a fixed time after another trigger."""

    def __init__(self, trigger: Trigger, offset: timedelta) -> None:
        self._trigger, self._offset = trigger, offset
        self.description = trigger.description

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        due = next(self._trigger.times_after((previous or now) - self._offset), None)
        return due and due + self._offset


@lru_cache(maxsize=4096)  # many schedules share a line
def _next_time(line: str, zone: ZoneInfo, after: datetime) -> datetime | None:
    times = (time.astimezone(UTC) for time in CronSim(line, after.astimezone(zone)))
    # During a repeated hour, cronsim may name the first pass's time, which is in the past.
    return next((time for time in times if time > after), None)


@lru_cache(maxsize=4096)
def _explain(line: str, field: str) -> str:
    if len(line.split()) != 5:
        raise InvalidError(
            f"{field}: {line!r} must be a nickname such as @hourly or have five fields (minute, "
            'hour, day of month, month, day of week), as "0 9 * * 1-5" does; for seconds, use every'
        )
    try:
        parsed = CronSim(line, EPOCH)
    except CronSimError as error:
        part = str(error).removeprefix("Bad ")
        raise InvalidError(f"{field}: {line!r} has a bad {part}; use {RANGES[part]}") from None
    if next(parsed, None) is None:
        raise InvalidError(f"{field}: {line!r} names a day that never comes; change its days")
    return parsed.explain()


def _zone(name: str) -> ZoneInfo:
    if name in _zone_names():
        return ZoneInfo(name)
    [example] = get_close_matches(name, _zone_names(), n=1) or ["Europe/Berlin"]
    raise InvalidError(f"timezone: {name!r} is unknown; use an IANA name such as {example!r}")


@cache
def _zone_names() -> set[str]:
    return available_timezones() - {"localtime"}  # "localtime" may differ between replicas
