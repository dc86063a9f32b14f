"""The filters of the list of jobs, as its form sends them."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints

from scheduler.policy.states import State

Day = Annotated[
    Annotated[date, Field(ge=date(1970, 1, 2), le=date(9000, 1, 1))] | None,
    BeforeValidator(lambda text: text or None),
]


class JobQuery(BaseModel):
    search: Annotated[str, StringConstraints(strip_whitespace=True)] = ""
    schedule: str | None = None
    project: str | None = None
    state: State | None = None
    first_day: Day = None
    last_day: Day = None
    zone: ZoneInfo = ZoneInfo("UTC")
    """The reader's time zone, in which the days begin. The page's script fills it in."""
    cursor: int | None = Field(default=None, ge=0, lt=2**63)

    @property
    def since(self) -> datetime | None:
        return self._start_of(self.first_day) if self.first_day else None

    @property
    def until(self) -> datetime | None:
        return self._start_of(self.last_day + timedelta(days=1)) if self.last_day else None

    @property
    def is_narrowed(self) -> bool:
        return any((self.search, self.schedule, self.project, self.first_day, self.last_day))

    def _start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)
