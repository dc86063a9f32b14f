"""/api/apply: the contents of a crawl.toml, written whole or not at all."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel

from crawlplatform.errors import ForbiddenError, InvalidError
from crawlplatform.protocol import Role
from scheduler.api.access import ADMIN, Db
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import Name, ScheduleSpec, Strict
from scheduler.store import schedules
from scheduler.store.database import Transaction

router = APIRouter(prefix="/api", tags=["schedules"], dependencies=[ADMIN])


class CrawlFile(Strict):
    schedules: dict[Name, ScheduleSpec] = {}


class Change(BaseModel):
    schedule: str
    action: Literal["add", "change", "same", "remove", "keep"]
    """``keep`` is for one that the file does not have, when ``prune`` is off."""
    fields: dict[str, tuple[Any, Any]] = {}
    """The old and the new value of each."""


class Difference(BaseModel):
    changes: list[Change]


@router.post("/apply")
def apply(file: CrawlFile, db: Db, dry_run: bool = False, prune: bool = False) -> Difference:
    if prune and "schedules" not in file.model_fields_set:
        raise InvalidError(
            "schedules: the file has none, so prune would remove them all; "
            "if you mean that, give it the line [schedules]"
        )
    with db.write() as tx:
        wanted = {name: _resolve(tx, name, spec) for name, spec in sorted(file.schedules.items())}
        current = {schedule.name: schedule.spec for schedule in schedules.by_name(tx)}
        changes = [
            _compare(name, current.get(name), wanted.get(name), prune)
            for name in sorted(wanted.keys() | current.keys())
        ]
        for change in () if dry_run else changes:
            if change.action in ("add", "change"):
                schedules.save(tx, change.schedule, wanted[change.schedule])
            elif change.action == "remove":
                schedules.remove(tx, change.schedule)
    return Difference(changes=changes)


def _resolve(tx: Transaction, name: str, spec: ScheduleSpec) -> ScheduleSpec:
    try:
        check_permissions(spec, Role.ADMIN)
        return schedules.resolve(tx, name, spec)
    except (InvalidError, ForbiddenError) as error:
        raise type(error)(f"schedules.{name}.{error}") from None


def _compare(name: str, old: ScheduleSpec | None, new: ScheduleSpec | None, prune: bool) -> Change:
    if new is None:
        return Change(schedule=name, action="remove" if prune else "keep")
    if old is None:
        given = new.model_dump(mode="json", exclude_defaults=True)
        fields = {key: (None, value) for key, value in given.items() if value is not False}
        return Change(schedule=name, action="add", fields=fields)
    before, after = old.model_dump(mode="json"), new.model_dump(mode="json")
    fields = {key: (before[key], value) for key, value in after.items() if before[key] != value}
    return Change(schedule=name, action="change" if fields else "same", fields=fields)
