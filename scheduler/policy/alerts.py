"""What an operator is told of, and how its end is put."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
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


SCHEDULE_KINDS = (Kind.FAILING, Kind.STALE, Kind.GAPS, Kind.TASKS_FAILED)
RECOVERY_MESSAGES = {
    Kind.FAILING: "{} succeeds again",
    Kind.STALE: "{} is no longer late",
    Kind.GAPS: "{} meets its windows again",
    Kind.TASKS_FAILED: "The tasks of {} succeed again",
    Kind.WEBHOOK_FAILING: "{} takes webhooks again",
    Kind.NODE_LOST: "Node {} is back",
    Kind.REDIS_DOWN: "Redis answers again",
    Kind.NO_PROXY: "Jobs no longer wait for a {} proxy",
    Kind.DOMAIN_BLOCKED: "{} no longer blocks requests",
    Kind.LOW_DISK: "{} is no longer short of disk",
}


@dataclass(frozen=True)
class Incident:
    """Those of one kind and subject are one incident, for as long as it is open."""

    kind: Kind
    subject: str
    title: str
    cause: str
    page: str
    """The dashboard's path where it is seen and mended."""
