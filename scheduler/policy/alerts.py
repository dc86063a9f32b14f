"""The kinds of alert, and the message that announces the recovery from each."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel


class AlertKind(StrEnum):
    FAILING = "failing"
    STALE = "stale"
    GAPS = "gaps"
    TASKS_FAILED = "tasks_failed"
    WEBHOOK_FAILING = "webhook_failing"
    NODE_LOST = "node_lost"
    REDIS_DOWN = "redis_down"
    NO_PROXY = "no_proxy"
    DOMAIN_BLOCKED = "domain_blocked"
    LOW_DISK = "low_disk"
    DISK_FULL = "disk_full"
    WATCH = "watch"
    """A change in the data. Nothing is broken, so it has no recovery."""
    REPAIR = "repair"
    """The result of a repair. It has no recovery either."""


SCHEDULE_KINDS = (AlertKind.FAILING, AlertKind.STALE, AlertKind.GAPS, AlertKind.TASKS_FAILED)
RECOVERY_MESSAGES = {
    AlertKind.FAILING: "{} succeeds again",
    AlertKind.STALE: "{} is no longer late",
    AlertKind.GAPS: "{} meets its windows again",
    AlertKind.TASKS_FAILED: "The tasks of {} succeed again",
    AlertKind.WEBHOOK_FAILING: "{} takes webhooks again",
    AlertKind.NODE_LOST: "Node {} is back",
    AlertKind.REDIS_DOWN: "Redis answers again",
    AlertKind.NO_PROXY: "Jobs no longer wait for a {} proxy",
    AlertKind.DOMAIN_BLOCKED: "{} no longer blocks requests",
    AlertKind.LOW_DISK: "{} is no longer short of disk",
    AlertKind.DISK_FULL: "{} has room on its disk again",
}


@dataclass(frozen=True)
class Incident:
    """A problem to alert on. An open alert of the same kind and subject is updated by it."""

    kind: AlertKind
    subject: str
    title: str
    cause: str
    page: str
    """The path of the dashboard page on which the problem can be seen and fixed."""


class FieldChange(BaseModel):
    field: str
    old: str | None
    new: str | None
    percent: float | None
    """By how much it has moved, if both values are numbers."""

    @property
    def summary(self) -> str:
        move = f" ({self.percent:+,g}%)" if self.percent else ""
        return f"{self.field} {self.old or 'empty'} → {self.new or 'empty'}{move}"


class WatchedItem(BaseModel):
    """An item that a watch has matched."""

    key: str
    change: Literal["new", "changed", "gone"]
    name: str | None
    url: str | None
    """The item's own link, which is always http or https."""
    chart: str | None
    """The dashboard page with its chart: a path, or in a message a whole link."""
    fields: list[FieldChange]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.key})" if self.name else self.key

    @property
    def what_changed(self) -> str:
        if self.change == "changed":
            return ", ".join(each.summary for each in self.fields)
        return ", ".join([self.change, *(f"{each.field} {each.new}" for each in self.fields)])

    @property
    def summary(self) -> str:
        return f"{self.label}: {self.what_changed}"
