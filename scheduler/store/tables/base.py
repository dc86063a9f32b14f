"""The base class of every table.

A change to any table needs a migration, and a test checks that it has one.
A transaction takes its locks in one order: lease, schedule, node, job, attempt, task, repair, tick,
and then comparison, schedule health, alert, notice, counter. Compaction locks a job and then its
item series.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Double, MetaData, String
from sqlalchemy.orm import DeclarativeBase

from crawlplatform.protocol import Exit, FileProblem, Outcome, ProjectSettings, Report, Role, Usage
from crawlplatform.rules.domain_rules import Rule
from crawlplatform.rules.proxy import Proxy
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.job_files import FileTotals
from scheduler.policy.specs import JobSpec, ScheduleSpec
from scheduler.policy.states import Completeness, Reason, State, TaskScope, TickState
from scheduler.policy.task_counts import TaskCounts
from scheduler.store.columns import (
    TABLE_OPTIONS,
    Bytes,
    EnumText,
    PydanticJSON,
    UTCDateTime,
)

NAMING = {
    "pk": "pk_%(table_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
}
ENUM_TYPES: dict[Any, EnumText] = {
    enum: EnumText(enum)
    for enum in (Completeness, FileProblem, Outcome, Reason, Role, State, TaskScope, TickState)
}
JSON_TYPES: dict[Any, PydanticJSON] = {
    model: PydanticJSON(model)
    for model in (
        *(Exit, FileTotals, FillRates, JobSpec, ProjectSettings, Proxy, Report, Rule),
        *(ScheduleSpec, TaskCounts, Usage),
    )
}


class Row(DeclarativeBase):
    metadata = MetaData(naming_convention=NAMING)
    type_annotation_map = {
        str: String(64),
        int: BigInteger,
        float: Double,
        bytes: Bytes,
        datetime: UTCDateTime,
        list[str]: JSON,
        dict[str, int]: JSON,
        **ENUM_TYPES,
        **JSON_TYPES,
    }
    __table_args__: Any = TABLE_OPTIONS
