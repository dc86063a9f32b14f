"""The cluster's answers to /health, to `crawlctl doctor` and to the watchdog."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel

# What /health says for each of its checks that fails.
HEALTH_MESSAGES = {
    "database": "the database does not answer",
    "database_disk": "the database's disk is full",
    "redis": "Redis does not answer",
    "archive": "the archive cannot be used",
    "archive_disk": "the archive's disk is full",
    "leader": "no scheduler leads",
    "loops": "a scheduler's loop has stopped",
    "nodes": "no node is alive",
    "node_disks": "every node's disk is full",
}


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class Check(BaseModel):
    name: str
    level: Level
    finding: str
    mend: str = ""
    """What to do about the finding."""


def ok(name: str, finding: str) -> Check:
    return Check(name=name, level=Level.OK, finding=finding)


def warning(name: str, finding: str, fix: str) -> Check:
    return Check(name=name, level=Level.WARNING, finding=finding, mend=fix)


def error(name: str, finding: str, fix: str) -> Check:
    return Check(name=name, level=Level.ERROR, finding=finding, mend=fix)


class NodeLiveness(BaseModel):
    alive: bool
    draining: bool


class ClusterLiveness(BaseModel):
    now: datetime
    nodes: dict[str, NodeLiveness]
    """By node id."""
    cron_lag_seconds: float
    unrescued_attempts: int
    """Attempts that have been silent for so long that the leader should have ended them."""
    stopped_loops: list[str] = []
