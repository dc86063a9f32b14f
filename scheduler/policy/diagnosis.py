"""What the doctor and the watchdog are told."""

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


def warning(name: str, finding: str, mend: str) -> Check:
    return Check(name=name, level=Level.WARNING, finding=finding, mend=mend)


def error(name: str, finding: str, mend: str) -> Check:
    return Check(name=name, level=Level.ERROR, finding=finding, mend=mend)


class NodeLiveness(BaseModel):
    alive: bool
    draining: bool


class ClusterLiveness(BaseModel):
    now: datetime
    nodes: dict[str, NodeLiveness]
    """By id."""
    cron_lag_seconds: float
    unrescued_attempts: int
    """They have been silent for much longer than the leader should have let them be."""
