"""Counts the slots that jobs, schedules about to fire and deploys could use."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sqlalchemy import exists, func, select

from crawlplatform.rules.domain_rules import Rules
from scheduler.policy import scaling
from scheduler.policy.placement import user_labels
from scheduler.policy.scaling import DEPLOY_WAIT, LOOK_AHEAD, Demand
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import ACTIVE
from scheduler.store.cluster import domains
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, Job, Release, Schedule

MAX_ROWS = 10_000

_WORKERS = func.coalesce(Job.attempts_wanted, Job.workers)
_IS_ACTIVE = Attempt.state.in_(ACTIVE)


def current(tx: Transaction, ahead: timedelta = LOOK_AHEAD) -> Demand:
    """This may read thousands of rows, so call it in a read transaction."""
    demand, horizon = Demand(), tx.now + ahead
    _count_jobs(tx, demand, horizon)
    _count_schedules(tx, demand, horizon)
    demand.waiting[frozenset()] += has_waiting_deploy(tx)
    return demand


def has_waiting_deploy(tx: Transaction) -> bool:
    is_recent = Release.created_at > tx.now - DEPLOY_WAIT
    return tx.find(Release, Release.checked.is_(False), is_recent) is not None


def useful_workers(tx: Transaction, spec: JobSpec, wanted: int, active: Sequence[Attempt]) -> int:
    limited = [each.is_rate_limited for each in active]
    return scaling.useful_workers(spec, wanted, _rules_for(tx, [spec]), limited)


def _count_jobs(tx: Transaction, demand: Demand, horizon: datetime) -> None:
    by_labels = select(Job.labels, func.count()).group_by(Job.labels)
    for labels, count in tx.execute(by_labels.where(Attempt.job_number == Job.number, _IS_ACTIVE)):
        demand.busy[user_labels(labels.split(","))] += count
    is_open = (Job.state.in_(ACTIVE), Job.drained.is_(False), Job.not_before <= horizon)
    has_attempt = exists().where(Attempt.job_number == Job.number, _IS_ACTIVE)
    for labels, count in tx.execute(by_labels.where(*is_open, _WORKERS == 1, ~has_attempt)):
        demand.waiting[user_labels(labels.split(","))] += count
    shared = select(Job.number, Job.spec, _WORKERS).where(*is_open, _WORKERS > 1).limit(MAX_ROWS)
    if not (rows := tx.execute(shared).all()):
        return
    rules, limited = _rules_for(tx, (spec for _, spec, _ in rows)), defaultdict(list)
    attempts = select(Attempt.job_number, Attempt.is_rate_limited).where(_IS_ACTIVE)
    for number, is_limited in tx.execute(attempts):
        limited[number].append(is_limited)
    for number, spec, wanted in rows:
        useful = scaling.useful_workers(spec, wanted, rules, limited[number])
        demand.waiting[user_labels(spec.labels)] += max(useful - len(limited[number]), 0)


def _count_schedules(tx: Transaction, demand: Demand, horizon: datetime) -> None:
    is_running = exists().where(Job.active_schedule == Schedule.name)
    due = select(Schedule.spec).where(Schedule.next_at <= horizon, ~is_running)
    specs = tx.scalars(due.limit(MAX_ROWS)).all()
    rules = _rules_for(tx, (spec for spec in specs if spec.workers > 1))
    for spec in specs:
        useful = scaling.useful_workers(spec, spec.workers, rules, [])
        demand.upcoming[user_labels(spec.labels)] += useful


def _rules_for(tx: Transaction, specs: Iterable[JobSpec]) -> Rules:
    return domains.rules_for(tx, (url for spec in specs for url in scaling.start_urls(spec)))
