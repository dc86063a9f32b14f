"""A repair from its findings on: its conclusion, and the time for which it is applied."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import delete, exists, select

from crawlplatform.errors import ConflictError, NotFoundError
from crawlplatform.repair.findings import Findings
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.repairs import conclude
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import Reason, RepairMode, RepairState, State
from scheduler.policy.verdict import Verdict
from scheduler.store.alerts import alerts
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.results.series import SCHEDULE_PREFIX
from scheduler.store.tables import Job, Project, Release, Repair, Schedule

IS_APPLIED = Repair.applied_at.is_not(None) & Repair.undone_at.is_(None)
ALERT_TITLES = {
    RepairState.VERIFIED: "A verified repair is ready for {}",
    RepairState.UNFINISHED: "The first step of a repair is ready for {}",
    RepairState.UNVERIFIED: "The repair of {} is not verified",
    RepairState.DECLINED: "There is no safe repair for {}",
}


def find(tx: Transaction, repair_id: str | None, *, lock: bool = False) -> Repair | None:
    return (tx.lock if lock else tx.find)(Repair, Repair.id == repair_id) if repair_id else None


def of_job(tx: Transaction, job: Job, *, lock: bool = False) -> Repair:
    """Return the repair for a job's failure, or else the one that the job has run on."""
    if repair := find(tx, job.proposed_repair_id or job.repair_id, lock=lock):
        return repair
    raise NotFoundError(f"job {job.id} has no repair; `crawlctl repair {job.id}` starts one")


def newest(tx: Transaction, series: str) -> Repair | None:
    return tx.scalar(
        select(Repair).filter_by(series=series).order_by(Repair.number.desc()).limit(1)
    )


def applied_to(
    tx: Transaction, series: str, release_id: str | None, as_of: datetime
) -> Repair | None:
    """Return the repair that a job for this time runs on."""
    query = select(Repair).filter_by(series=series, release_id=release_id)
    query = query.where(IS_APPLIED, Repair.good_as_of < as_of)
    return tx.scalar(query.order_by(Repair.number.desc()).limit(1))


def applied_on(tx: Transaction, release: Release) -> Sequence[Repair]:
    """Return the newest applied repair of each of a release's schedules."""
    query = select(Repair).where(Repair.release_id == release.id, IS_APPLIED)
    return list({each.series: each for each in tx.scalars(query.order_by(Repair.number))}.values())


def assign(tx: Transaction, job: Job) -> None:
    """Decide, as a job starts, which repair it runs on. It keeps that for all of its attempts."""
    first = tx.find(Job, Job.id == job.tasks_of) if job.tasks_of else job
    if first and first.series.startswith(SCHEDULE_PREFIX) and not job.is_verification:
        repair = applied_to(tx, first.series, job.release_id, job.as_of)
        job.repair_id = repair.id if repair else None


def store_findings(tx: Transaction, job: Job, findings: Findings) -> None:
    if not job.is_repair:
        raise ConflictError(f"job {job.id} is not a repair")
    of_job(tx, job, lock=True).report = findings.model_dump(mode="json")


def skips_pipelines(tx: Transaction, job: Job) -> bool:
    evidence = of_job(tx, job).findings.evidence
    return bool(evidence and evidence.skipped_pipelines)


def before_end(tx: Transaction, job: Job, verdict: Verdict) -> Verdict:
    """Return the verdict that a job ends with. A repair's job succeeds if it has a conclusion."""
    if job.is_repair:
        return _conclude(tx, of_job(tx, job, lock=True), verdict)
    if verdict.state == State.FAILED and job.schedule and not job.replay_of:
        repair = applied_to(tx, job.series, job.release_id, job.as_of)
        # It was running when the repair was applied, so the refill has passed over its window.
        if repair and repair.id != job.repair_id and (locked := find(tx, repair.id, lock=True)):
            locked.needs_refill = True
    return verdict


def apply(tx: Transaction, repair: Repair, by: str | None) -> None:
    """The repair is locked. Applying it again changes nothing."""
    if obstacle := why_not_applicable(tx, repair):
        raise ConflictError(f"the repair {repair.id} cannot be applied: {obstacle}")
    replicas.require_version(tx, "0.2.0", "repair")
    if not repair.is_applied:
        repair.applied_at, repair.applied_by, repair.undone_at = tx.now, by, None
        evidence = repair.findings.evidence
        repair.needs_refill = bool(evidence and evidence.paired)


def why_not_applicable(tx: Transaction, repair: Repair) -> str:
    if repair.state == RepairState.WORKING:
        return "it is still being worked out"
    if not repair.state.can_be_applied:
        return "it is not verified"
    if _schedule(tx, repair) is None:
        return "its job has no schedule; change the selectors in the project instead"
    if not is_for_active_release(tx, repair):
        return "the project has been deployed since"
    return ""


def is_for_active_release(tx: Transaction, repair: Repair) -> bool:
    return tx.find(Project, Project.release_id == repair.release_id) is not None


def undo(tx: Transaction, repair: Repair) -> None:
    """Undo a locked repair, and the later ones, which include its replacements."""
    if repair.applied_at is None:
        raise ConflictError(f"the repair {repair.id} has not been applied")
    query = select(Repair).filter_by(series=repair.series, release_id=repair.release_id)
    later = query.where(IS_APPLIED, Repair.number >= repair.number).order_by(Repair.number)
    for each in tx.scalars(later.with_for_update()).all() if repair.is_applied else ():
        each.undone_at, each.needs_refill = tx.now, False


def expire(tx: Transaction, cutoff: datetime) -> int:
    is_in_use = IS_APPLIED & exists().where(Release.id == Repair.release_id)
    has_job = exists().where(Job.id == Repair.id, ~Job.expired)
    old = select(Repair.number).where(Repair.created_at < cutoff, ~is_in_use, ~has_job)
    if numbers := tx.scalars(old.limit(JOBS_PER_BATCH)).all():
        tx.execute(delete(Repair).where(Repair.number.in_(numbers)))
    return len(numbers)


def _conclude(tx: Transaction, repair: Repair, proof: Verdict) -> Verdict:
    conclusion = conclude(repair.findings if repair.report else None, proof)
    repair.state, repair.message = conclusion.state, conclusion.message
    if repair.state == RepairState.FAILED:
        reason = Reason.CANNOT_START if proof.state == State.SUCCEEDED else proof.reason
        return Verdict(reason, repair.message)
    if (spec := _schedule(tx, repair)) and replicas.all_have(tx, "0.2.0"):
        _act_on_conclusion(tx, repair, spec)
    return Verdict(Reason.FINISHED, repair.message, complete=repair.state == RepairState.VERIFIED)


def _act_on_conclusion(tx: Transaction, repair: Repair, spec: ScheduleSpec) -> None:
    # Once a person has undone one, the same repair must not come back by itself.
    same_code = (Repair.series == repair.series, Repair.release_id == repair.release_id)
    is_distrusted = tx.find(Repair, *same_code, Repair.undone_at.is_not(None))
    title = ALERT_TITLES.get(repair.state) if spec.alert_after else None
    if spec.repair == RepairMode.APPLY and not (is_distrusted or why_not_applicable(tx, repair)):
        apply(tx, repair, None)
        title = "{} now runs on a repair"
    if title and repair.schedule:
        changes = (f"{each.old} → {each.new}" for each in repair.findings.selectors if each.new)
        cause = f"{repair.message} {'; '.join(changes)}".strip()
        page, title = f"/jobs/{repair.failed_job}#repair", title.format(repair.schedule)
        alerts.announce(tx, Incident(AlertKind.REPAIR, repair.schedule, title, cause, page))


def _schedule(tx: Transaction, repair: Repair) -> ScheduleSpec | None:
    return tx.scalar(select(Schedule.spec).where(Schedule.name == repair.schedule))
