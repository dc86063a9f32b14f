"""Applies a crawl.toml, whole or not at all, and reports what it changed.

The file is checked and compared with the cluster without taking a lock. One short transaction then
makes all of the changes. If something that they rely on has changed meanwhile, the file is compared
again.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

from pydantic import BaseModel

from crawlplatform.errors import ForbiddenError, InvalidError, TooLargeError, UnavailableError
from crawlplatform.masking import mask_headers
from crawlplatform.protocol import Role
from crawlplatform.rules.certificates import summarize
from crawlplatform.rules.domain_rules import Rule
from scheduler.config import Config
from scheduler.policy import documents
from scheduler.policy.chains import check_chains
from scheduler.policy.specs import ScheduleSpec
from scheduler.services.crawl_files import CrawlFile
from scheduler.services.spec_checks import check_spec
from scheduler.store import batches
from scheduler.store.cluster import domains
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.schedules import schedules, staging
from scheduler.store.schedules.schedules import Needs
from scheduler.store.schedules.staging import ScheduleChange

ChangeKind = Literal["domain", "schedule"]

MAX_CHANGES = 20_000
TRIES = 3
SPECS_PER_READ = 500
WRITES = ("add", "change", "remove")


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


@dataclass(frozen=True)
class _Plan:
    result: ApplyResult
    rules: dict[str, Rule | None]
    """The domain rules to store, and None for each one to remove."""
    schedules: list[ScheduleChange]
    rules_revision: int
    needs: Needs
    available: object
    """What the cluster had of ``needs`` when the file was checked."""


def apply_file(
    db: Database, config: Config, file: CrawlFile, *, dry_run: bool, prune: bool
) -> ApplyResult:
    pruned = file.model_fields_set - {"defaults"} if prune else set()
    if prune and not pruned:
        raise InvalidError(
            "schedules: the file has none, so prune would remove them all; "
            "if you mean that, give it the line [schedules]"
        )
    for _ in range(TRIES):
        plan = _plan(db, config, file, pruned)
        if dry_run or not (plan.rules or plan.schedules) or _carry_out(db, plan):
            return plan.result
    raise UnavailableError(
        "other calls keep changing what the file describes, so nothing was applied; try again"
    )


def _plan(db: Database, config: Config, file: CrawlFile, pruned: Collection[str]) -> _Plan:
    needs = Needs.of(file.schedules.values())
    with db.read() as tx:
        revision, available = domains.revision(tx), needs.available(tx)
    domain_report, rules = _plan_domains(db, file, "domains" in pruned)
    warnings = _check_schedules(db, config, file)
    schedule_report, changes = _plan_schedules(db, file, "schedules" in pruned)
    if (count := len(rules) + len(changes)) > MAX_CHANGES:
        raise TooLargeError(
            f"the file would add, change or remove {count:,} schedules and domain rules, and one "
            f"apply is limited to {MAX_CHANGES:,}; apply it in parts"
        )
    result = ApplyResult(changes=domain_report + schedule_report, warnings=warnings)
    return _Plan(result, rules, changes, revision, needs, available)


def _carry_out(db: Database, plan: _Plan) -> bool:
    """Return False, having changed nothing, if the plan is out of date."""
    rules = {name: documents.dump(rule) if rule else None for name, rule in plan.rules.items()}
    affects_chains = any(each.affects_chains for each in plan.schedules)
    with staging.stage(db, plan.schedules) as staged, db.write() as tx:
        revision = domains.lock_revision(tx)  # which also keeps out any other apply
        if rules and revision != plan.rules_revision:
            return False
        if plan.needs.available(tx) != plan.available or not staging.commit(tx, staged):
            return False
        domains.save_all(tx, rules)
        if affects_chains:
            schedules.check_chains(tx)
    return True


def _plan_domains(
    db: Database, file: CrawlFile, prune: bool
) -> tuple[list[ApplyChange], dict[str, Rule | None]]:
    with db.read() as tx:
        current = domains.rules(tx).domains
    wanted = {}
    for names in batches.split(list(file.domains), SPECS_PER_READ):
        with db.read() as tx:
            for name in names:
                old = current.get(name) or Rule()
                wanted[name] = domains.resolve_against(tx, name, file.domains[name], old)
    if prune:  # pruning removes a rule's limits, but keeps its pause
        wanted = {name: Rule(paused=True) for name, rule in current.items() if rule.paused} | wanted
    report = _compare_all("domain", current, wanted, prune)
    for change in report:
        if headers := change.fields.get("headers"):
            change.fields["headers"] = (mask_headers(headers[0]), mask_headers(headers[1]))
        if pems := change.fields.get("trust"):
            change.fields["trust"] = (
                pems[0] and summarize(pems[0]),
                pems[1] and summarize(pems[1]),
            )
    return report, {each.name: wanted.get(each.name) for each in report if each.action in WRITES}


def _check_schedules(db: Database, config: Config, file: CrawlFile) -> list[str]:
    """Refuse the file if one of its schedules could not run, and otherwise return its warnings."""
    warnings = []
    for names in batches.split(sorted(file.schedules), SPECS_PER_READ):
        with db.read() as tx:
            release_of = cache(partial(releases.get_for_spec, tx))
            for name in names:
                try:
                    check_spec(spec := file.schedules[name], Role.ADMIN, config)
                    schedules.require_runnable(tx, spec, release_of)
                except (InvalidError, ForbiddenError) as error:
                    raise type(error)(file.locate(name, str(error))) from None
                found = jobs.warnings_for(spec, release_of(spec.project))
                warnings += [f"{name}: {warning}" for warning in found]
    return warnings


def _plan_schedules(
    db: Database, file: CrawlFile, prune: bool
) -> tuple[list[ApplyChange], list[ScheduleChange]]:
    with db.read() as tx:
        stored = schedules.stored_json(tx)
    current = {name: documents.load(ScheduleSpec, text) for name, text in stored.items()}
    wanted = {
        name: schedules.keeping_pause(spec, current.get(name))
        for name, spec in file.schedules.items()
    }
    outcome = wanted if prune else current | wanted
    check_chains({name: outcome[name].after for name in sorted(outcome)})
    report = _compare_all("schedule", current, wanted, prune)
    return report, [
        ScheduleChange(name, stored.get(name, ""), current.get(name), wanted.get(name))
        for name in (each.name for each in report if each.action in WRITES)
    ]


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
