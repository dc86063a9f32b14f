"""Counts the slots that jobs, schedules about to fire and deploys could use."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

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
    demand = Demand()
    by_labels = select(Job.labels, func.count()).group_by(Job.labels)
    for labels, count in tx.execute(by_labels.where(Attempt.job_number == Job.number, _IS_ACTIVE)):
        demand.busy[user_labels(labels.split(","))] += count
    is_open = (Job.state.in_(ACTIVE), Job.drained.is_(False), Job.not_before <= tx.now + ahead)
    has_attempt = exists().where(Attempt.job_number == Job.number, _IS_ACTIVE)
    for labels, count in tx.execute(by_labels.where(*is_open, _WORKERS == 1, ~has_attempt)):
        demand.waiting[user_labels(labels.split(","))] += count
    shared = select(Job.number, Job.spec, _WORKERS).where(*is_open, _WORKERS > 1).limit(MAX_ROWS)
    if rows := tx.execute(shared).all():
        attempts = defaultdict(list)
        for attempt in tx.scalars(select(Attempt).where(_IS_ACTIVE)):
            attempts[attempt.job_number].append(attempt)
        for number, spec, wanted in rows:
            more = useful_workers(tx, spec, wanted, attempts[number]) - len(attempts[number])
            demand.waiting[user_labels(spec.labels)] += max(more, 0)
    is_running = exists().where(Job.active_schedule == Schedule.name)
    due = select(Schedule.spec).where(Schedule.next_at <= tx.now + ahead, ~is_running)
    for spec in tx.scalars(due.limit(MAX_ROWS)).all():
        demand.upcoming[user_labels(spec.labels)] += useful_workers(tx, spec, spec.workers, [])
    demand.waiting[frozenset()] += has_waiting_deploy(tx)
    return demand


def has_waiting_deploy(tx: Transaction) -> bool:
    is_recent = Release.created_at > tx.now - DEPLOY_WAIT
    return tx.find(Release, Release.checked.is_(False), is_recent) is not None


def useful_workers(tx: Transaction, spec: JobSpec, wanted: int, active: Sequence[Attempt]) -> int:
    if wanted <= 1:
        return wanted
    urls = scaling.start_urls(spec)
    rules = domains.rules_for(tx, urls) if urls else Rules()
    return scaling.useful_workers(spec, wanted, rules, [each.is_rate_limited for each in active])
