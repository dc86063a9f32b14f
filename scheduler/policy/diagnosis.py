"""The cluster's answers to `crawlctl doctor` and to the watchdog."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class Check(BaseModel):
    name: str
    level: Level
    finding: str
    mend: str = ""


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
