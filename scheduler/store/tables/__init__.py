"""Every table, imported here so that `Row.metadata` is always complete."""

from scheduler.store.tables.alerts import Alert, AlertNotice
from scheduler.store.tables.auth import Login, Secret, Token
from scheduler.store.tables.base import Row
from scheduler.store.tables.changes import Comparison, ItemChangeRow
from scheduler.store.tables.cluster import (
    CounterRow,
    DomainRule,
    LeaseRow,
    Node,
    NodeLaunch,
    NodePool,
    ProxyRow,
    Replica,
)
from scheduler.store.tables.compacted import (
    STILL_OPEN,
    ItemChunk,
    ItemSeries,
    ItemSpan,
    ItemVersion,
)
from scheduler.store.tables.jobs import Attempt, Job, KeptFolder, StartUrl
from scheduler.store.tables.releases import EggPart, Project, Release
from scheduler.store.tables.repairs import Repair
from scheduler.store.tables.results import FeedEntry, Item, JobFile, LogChunk, UnitOutcome, Webhook
from scheduler.store.tables.schedules import Schedule, ScheduleHealthRow, StagedSchedule, Tick
from scheduler.store.tables.tasks import TaskList, TaskListEntry, TaskRow
from scheduler.store.tables.visits import TaskKey, TaskState, TaskVisit

__all__ = [
    "STILL_OPEN",
    "Alert",
    "AlertNotice",
    "Attempt",
    "Comparison",
    "CounterRow",
    "DomainRule",
    "EggPart",
    "FeedEntry",
    "Item",
    "ItemChangeRow",
    "ItemChunk",
    "ItemSeries",
    "ItemSpan",
    "ItemVersion",
    "Job",
    "JobFile",
    "KeptFolder",
    "LeaseRow",
    "LogChunk",
    "Login",
    "Node",
    "NodeLaunch",
    "NodePool",
    "Project",
    "ProxyRow",
    "Release",
    "Repair",
    "Replica",
    "Row",
    "Schedule",
    "ScheduleHealthRow",
    "Secret",
    "StagedSchedule",
    "StartUrl",
    "TaskKey",
    "TaskList",
    "TaskListEntry",
    "TaskRow",
    "TaskState",
    "TaskVisit",
    "Tick",
    "Token",
    "UnitOutcome",
    "Webhook",
]
