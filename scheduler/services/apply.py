"""Applies a crawl.toml in one transaction, and reports what it changed."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from crawlplatform.errors import ForbiddenError, InvalidError
from crawlplatform.masking import mask_headers
from crawlplatform.protocol import Role
from crawlplatform.rules.certificates import summarize
from crawlplatform.rules.domain_rules import Rule
from scheduler.config import Config
from scheduler.policy.specs import DomainName, DomainSpec, Name, ScheduleSpec, StrictModel
from scheduler.services.spec_checks import check_spec
from scheduler.store.cluster import domains
from scheduler.store.database import Database, Transaction
from scheduler.store.schedules import schedules

ChangeKind = Literal["domain", "schedule"]


class CrawlFile(StrictModel):
    domains: dict[DomainName, DomainSpec] = {}
    schedules: dict[Name, ScheduleSpec] = {}


class ApplyChange(BaseModel):
    kind: ChangeKind
    name: str
    action: Literal["add", "change", "same", "remove", "keep"]
    """``keep`` means that the file does not list it, and that it was not pruned."""
    fields: dict[str, tuple[Any, Any]] = {}
    """The old and the new value of each field that differs."""


class ApplyResult(BaseModel):
    changes: list[ApplyChange]
    warnings: list[str] = []
    """A sentence for each setting of a schedule that will have no effect."""


def apply_file(
    db: Database, config: Config, file: CrawlFile, *, dry_run: bool, prune: bool
) -> ApplyResult:
    pruned = file.model_fields_set if prune else set()
    if prune and not pruned:
        raise InvalidError(
            "schedules: the file has none, so prune would remove them all; "
            "if you mean that, give it the line [schedules]"
        )
    with db.write() as tx:
        changes = _apply_domains(tx, file, "domains" in pruned)
        changes += _apply_schedules(tx, file, config, "schedules" in pruned)
        warnings = [
            f"{name}: {warning}"
            for name, spec in sorted(file.schedules.items())
            for warning in schedules.warnings_for(tx, spec)
        ]
        if dry_run:
            tx.rollback()
    return ApplyResult(changes=changes, warnings=warnings)


def _apply_domains(tx: Transaction, file: CrawlFile, prune: bool) -> list[ApplyChange]:
    wanted = {name: domains.resolve(tx, name, rule) for name, rule in file.domains.items()}
    current = domains.rules(tx).domains
    if prune:  # pruning removes a rule's limits, but keeps its pause
        wanted = {name: Rule(paused=True) for name, rule in current.items() if rule.paused} | wanted
    changes = _compare_all("domain", current, wanted, prune)
    for change in changes:
        if change.action in ("add", "change", "remove"):
            domains.save(tx, change.name, wanted.get(change.name))
        if headers := change.fields.get("headers"):
            change.fields["headers"] = (mask_headers(headers[0]), mask_headers(headers[1]))
        if pems := change.fields.get("trust"):
            change.fields["trust"] = (
                pems[0] and summarize(pems[0]),
                pems[1] and summarize(pems[1]),
            )
    return changes


def _apply_schedules(
    tx: Transaction, file: CrawlFile, config: Config, prune: bool
) -> list[ApplyChange]:
    wanted = {
        name: _resolve(tx, name, spec, config) for name, spec in sorted(file.schedules.items())
    }
    current = {schedule.name: schedule.spec for schedule in schedules.list_by_name(tx)}
    changes = _compare_all("schedule", current, wanted, prune)
    for change in changes:
        if change.action in ("add", "change"):
            schedules.save(tx, change.name, wanted[change.name])
        elif change.action == "remove":
            schedules.remove(tx, change.name)
    schedules.check_chains(tx)
    return changes


def _resolve(tx: Transaction, name: str, spec: ScheduleSpec, config: Config) -> ScheduleSpec:
    try:
        check_spec(spec, Role.ADMIN, config)
        return schedules.resolve(tx, name, spec)
    except (InvalidError, ForbiddenError) as error:
        raise type(error)(f"schedules.{name}.{error}") from None


def _compare_all(
    kind: ChangeKind, current: Mapping[str, BaseModel], wanted: Mapping[str, BaseModel], prune: bool
) -> list[ApplyChange]:
    names = sorted(wanted.keys() | current.keys())
    return [_compare(kind, name, current.get(name), wanted.get(name), prune) for name in names]


def _compare(
    kind: ChangeKind, name: str, old: BaseModel | None, new: BaseModel | None, prune: bool
) -> ApplyChange:
    if new is None:
        return ApplyChange(kind=kind, name=name, action="remove" if prune else "keep")
    if old is None:
        given = new.model_dump(mode="json", exclude_defaults=True)
        fields = {key: (None, value) for key, value in given.items() if value is not False}
        return ApplyChange(kind=kind, name=name, action="add", fields=fields)
    before, after = old.model_dump(mode="json"), new.model_dump(mode="json")
    fields = {key: (before[key], value) for key, value in after.items() if before[key] != value}
    return ApplyChange(kind=kind, name=name, action="change" if fields else "same", fields=fields)
