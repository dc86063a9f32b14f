"""The kinds of alert, and the message that announces the recovery from each."""

from dataclasses import dataclass
from enum import StrEnum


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
