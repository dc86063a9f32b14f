"""Queues the job that works a repair out, and tells an attempt which selectors to replace."""

import json
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import select

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from crawlplatform.protocol import RepairOrder, Replacement
from scheduler.policy.repairs import SYMPTOMS
from scheduler.policy.specs import DEFAULT_PROJECT
from scheduler.policy.states import RepairMode, RepairState
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs, replays
from scheduler.store.releases import releases
from scheduler.store.repairs import repairs
from scheduler.store.results import series
from scheduler.store.tables import Job, Release, Repair, Schedule
from scheduler.store.tasks import task_lists

TIMEOUT = "30m"
MAX_TASKS = 200
# After one of these results a later failure gets a new repair, since its cause may differ.
INCONCLUSIVE = (RepairState.FAILED, RepairState.NO_REDESIGN)
TRY_AGAIN_AFTER = timedelta(minutes=50)
WITHOUT_SELECTORS = ("page", "site")


def after_failure(tx: Transaction, job: Job) -> None:
    """Start a repair for a schedule's job that has ended, unless one covers the same failure."""
    is_own = job.schedule and not (job.replay_of or job.is_rerun)
    if not (is_own and job.spec.archive and job.reason in SYMPTOMS):
        return
    spec = tx.scalar(select(Schedule.spec).where(Schedule.name == job.schedule))
    if spec is None or spec.repair == RepairMode.OFF:
        return
    with suppress(ConflictError, InvalidError):  # the job's page gives the cause on request
        repair, release = _prepare(tx, job)
        earlier = repairs.newest(tx, job.series)
        if earlier and _covers(tx, earlier, repair, job):
            job.proposed_repair_id = earlier.id
        else:
            _submit(tx, job, repair, release)


def start(tx: Transaction, job: Job) -> Repair:
    """Return the repair for a locked job, and start one unless it has one that is still of use."""
    earlier = repairs.find(tx, job.proposed_repair_id)
    if earlier and (job.is_repair or _is_of_use(tx, earlier, job)):
        return earlier
    return _submit(tx, job, *_prepare(tx, job))


def why_not_startable(tx: Transaction, job: Job) -> str:
    try:
        _prepare(tx, job)
    except (ConflictError, InvalidError) as error:
        return str(error)
    return ""


def orders_for(tx: Transaction, job: Job) -> tuple[list[Replacement], RepairOrder | None]:
    """Return the replacements that a job runs on and, for a repair, the job to compare with."""
    return _replacements(tx, job, job), _repair_order(tx, job) if job.is_repair else None


def _repair_order(tx: Transaction, job: Job) -> RepairOrder:
    """The order has no folders if the good job's archive expired just as the repair began."""
    try:
        good = jobs.get(tx, repairs.of_job(tx, job).good_job)
        source = replays.original_of(tx, good)
    except (ConflictError, NotFoundError):
        return RepairOrder(
            folders=[], planned_at=None, replacements=[], tasks=[], key_fields=[], volatile=[]
        )
    entries = task_lists.entries(tx, source.list_number, 0, MAX_TASKS)
    return RepairOrder(
        folders=[each.folder for each in (source, *replays.archived_retries(tx, source, tx.now))],
        planned_at=good.planned_at,
        replacements=_replacements(tx, good, job),
        tasks=[{"key": each.key} | json.loads(each.data) for each in entries],
        key_fields=job.spec.key_fields,
        volatile=job.spec.volatile,
    )


def _replacements(tx: Transaction, ran: Job, runs: Job) -> list[Replacement]:
    """Return the replacements that ``ran`` used, for use in ``runs``.

    Line numbers are dropped if the releases differ, so that a selector matches on any line.
    """
    if (repair := repairs.find(tx, ran.repair_id)) is None:
        return []
    anywhere = {} if repair.release_id == runs.release_id else {"line": 0}
    return [each.model_copy(update=anywhere) for each in repair.findings.replacements]


def _prepare(tx: Transaction, job: Job) -> tuple[Repair, Release]:
    """Return a repair that is not yet stored, or raise the reason why there can be none."""
    if job.project == DEFAULT_PROJECT and job.spider in WITHOUT_SELECTORS:
        raise ConflictError(f"the spider {job.spider} has no selectors to repair")
    failed = replays.original_of(tx, job)
    replicas.require_readable(tx, replays.spec_for(tx, failed))
    release = releases.get_with_spider(tx, failed.project, failed.spider)
    replicas.require_version(tx, "0.2.0", "repair")
    same_spider = (Job.project == failed.project, Job.spider == failed.spider)
    found = series.newest_good(tx, failed.series, Job.as_of < failed.as_of, *same_spider, limit=1)
    if not found:
        raise ConflictError(f"no good job came before {job.id}, so nothing shows what was right")
    good = found[0]
    replays.original_of(tx, good)  # raises if its archive has expired
    base = repairs.applied_to(tx, failed.series, release.id, failed.as_of)
    return Repair(
        series=failed.series,
        schedule=failed.schedule,
        release_id=release.id,
        failed_job=job.id,
        good_job=good.id,
        good_as_of=good.as_of,
        base_id=base.id if base else None,
        state=RepairState.WORKING,
        created_at=tx.now,
    ), release


def _submit(tx: Transaction, failed: Job, repair: Repair, release: Release) -> Repair:
    job = replays.submit_verification(tx, failed, release)
    job.spec, job.repair_id = job.spec.model_copy(update={"timeout": TIMEOUT}), repair.base_id
    repair.id = job.proposed_repair_id = failed.proposed_repair_id = job.id
    tx.add(repair)
    return repair


def _covers(tx: Transaction, earlier: Repair, wanted: Repair, job: Job) -> bool:
    """Whether an earlier repair is about the same failure as the job's."""
    if earlier.release_id != wanted.release_id:
        return False
    if earlier.is_applied:  # it covers a job that began before it, but not one that ran on it
        return job.repair_id != earlier.id
    is_due_again = earlier.state in INCONCLUSIVE and tx.now - earlier.created_at > TRY_AGAIN_AFTER
    is_same = (earlier.good_job, earlier.base_id) == (wanted.good_job, wanted.base_id)
    return is_same and not is_due_again


def _is_of_use(tx: Transaction, repair: Repair, job: Job) -> bool:
    """An earlier job's repair says nothing of this job's pages unless it found broken selectors."""
    is_relevant = repair.state == RepairState.WORKING or repair.findings.selectors
    return (
        repair.state != RepairState.FAILED
        and bool(is_relevant or repair.failed_job == job.id)
        and repairs.is_for_active_release(tx, repair)
    )
