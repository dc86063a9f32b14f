"""The last step of a verdict: checks a crawl's items against its spec and its recent runs."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import ColumnElement, select

from crawlplatform.errors import ConflictError
from scheduler.policy import checks, documents
from scheduler.policy.states import Reason, State
from scheduler.policy.units import first_few
from scheduler.policy.verdict import SITE_CHANGED, Verdict
from scheduler.store.cluster import replicas
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs, replays
from scheduler.store.repairs import repairs
from scheduler.store.results import earlier_runs, series
from scheduler.store.results.earlier_runs import comparable_spec, sample_of
from scheduler.store.tables import Job, Schedule

MAX_PROBLEMS_SHOWN = 5
MAX_ACCEPTED = 1000
UNCHECKED = "A scheduler of 0.1.0 stored some of its items, without applying checks.values."
NOTHING_TO_WATCH = (
    "The watches have no effect: the previous job's items have expired. Raise CRAWL_KEEP_ITEMS."
)


def check(tx: Transaction, job: Job, verdict: Verdict) -> Verdict:
    if verdict.state != State.SUCCEEDED:
        return verdict
    if problem := documents.unsupported(job.spec):  # a newer scheduler started the job
        message = f"{verdict.message} Part of its spec was not applied ({problem})."
        verdict = replace(verdict, message=message, complete=False)
    elif checks.has_unchecked_values(job.spec, job.fill_rates):
        verdict = replace(verdict, message=f"{verdict.message} {UNCHECKED}", complete=False)
    if unused := [*checks.unused_rules(job.spec, job.fill_rates), *_unused_watches(tx, job)]:
        job.warnings = list(dict.fromkeys([*(job.warnings or ()), *unused]))
    job.crawl_summary, job.crawl_complete = verdict.message, verdict.complete
    if job.is_verification and not verdict.complete and replays.source_of(tx, job).crawl_complete:
        short = f"The job that it replays was complete, and this is not. {verdict.message}"
        return Verdict(Reason.TOO_MANY_ERRORS, short, final=True)
    if problems := checks.missing_fields(job.spec, job.fill_rates):
        reason, advice = Reason.MISSING_FIELDS, f"{SITE_CHANGED}."
    elif problems := checks.bad_values(job.spec, job.fill_rates):
        # Version 0.1.0 raises on reading a reason that it does not know.
        reason = Reason.BAD_VALUES if replicas.all_have(tx, "0.2.0") else Reason.MISSING_FIELDS
        advice = f"{SITE_CHANGED}, or change checks.values."
    elif problems := _unusual_in(tx, [job]):
        accept = f", or run `crawlctl accept {job.id}` if this is the new normal."
        reason, advice = Reason.UNUSUAL, SITE_CHANGED + ("." if job.is_verification else accept)
    else:
        return verdict
    shortfalls = "" if verdict.complete else verdict.message.removesuffix(verdict.missing).strip()
    message = " ".join(filter(None, [_join(problems), shortfalls, verdict.missing or advice]))
    return Verdict(reason, message, final=verdict.complete)


def pass_together(tx: Transaction, parts: Sequence[Job]) -> bool:
    """Whether a job's items pass its checks, together with those of the retries of its tasks."""
    job, together = parts[0], sample_of(parts).fill_rates
    return not (
        checks.missing_fields(job.spec, together)
        or checks.bad_values(job.spec, together)
        or _unusual_in(tx, parts, Job.number != job.number)
    )


def acceptable_with(tx: Transaction, job: Job) -> list[Job]:
    """Return an unusual job, and the similar unusual jobs since the last good one, newest first."""
    if job.reason != Reason.UNUSUAL or job.state != State.FAILED or job.is_verification:
        raise ConflictError(
            f"job {job.id} did not fail for being unlike its schedule's recent runs, so there is "
            "nothing to accept; what `checks` demands is changed in the schedule"
        )
    return [
        each
        for each in _unusual_around(tx, job)
        if each is job or (comparable_spec(each) == comparable_spec(job) and _is_like(each, job))
    ]


def accept(tx: Transaction, job_ids: Sequence[str], *, baseline: str | None) -> list[Job]:
    """Accept jobs, unless another call has. Later jobs are compared with ``baseline``."""
    query = (
        select(Job)
        .where(Job.id.in_(job_ids), Unindexed(Job.state) == State.FAILED)
        .order_by(Job.number)
    )
    found = list(tx.scalars(query.with_for_update()))
    for job in found:
        job.is_baseline = job.id == baseline
        jobs.accept(tx, job)
    return found


def latest_unusual(tx: Transaction, schedule: str) -> Job:
    query = (
        select(Job)
        .where(*_unusual(series.require_for_schedule(tx, schedule)))
        .order_by(Job.as_of.desc())
    )
    if (job := tx.scalar(query.limit(1))) is None:
        raise ConflictError(f"no job of {schedule} has failed for being unlike its recent runs")
    if has_later_success(tx, job):
        raise ConflictError(
            f"{schedule} has had a good job since {job.id}; give that id to accept it"
        )
    return job


def has_later_success(tx: Transaction, job: Job) -> bool:
    return bool(series.newest_good(tx, job.series, Job.as_of >= job.as_of, limit=1))


def _unused_watches(tx: Transaction, job: Job) -> list[str]:
    schedule = tx.find(Schedule, Schedule.name == job.schedule) if job.spec.key else None
    if not (schedule and schedule.spec.watch):
        return []
    previous = series.newest_good(tx, job.series, Job.as_of < job.as_of, limit=1)
    if previous and not previous[0].has_all_items:
        return [NOTHING_TO_WATCH]
    return list(checks.unused_watches(schedule.spec.watch, job.fill_rates))


def _unusual_around(tx: Transaction, job: Job) -> Sequence[Job]:
    before = series.newest_good(tx, job.series, Job.as_of < job.as_of, limit=1)
    query = select(Job).where(*_unusual(job.series), *(Job.as_of > each.as_of for each in before))
    newest = query.order_by(Job.number.desc()).limit(MAX_ACCEPTED)
    return list(dict.fromkeys([*tx.scalars(newest), job]))


def _unusual(series_name: str) -> list[ColumnElement[bool]]:
    failed = (Unindexed(Job.state) == State.FAILED, Job.reason == Reason.UNUSUAL)
    return [Job.series == series_name, Job.is_verification.is_(False), *failed]


def _is_like(job: Job, normal: Job) -> bool:
    return not checks.unusual(job.spec, sample_of([job]), [sample_of([normal])])


def _unusual_in(
    tx: Transaction, parts: Sequence[Job], *conditions: ColumnElement[bool]
) -> list[str]:
    job, run = parts[0], sample_of(parts)
    if not (job.spec.checks.compare and job.series.startswith(series.SCHEDULE_PREFIX)):
        return []
    if job.is_repair and repairs.skips_pipelines(tx, job):  # which may add or convert fields
        return []
    recent = earlier_runs.recent(tx, job, *conditions)
    older = earlier_runs.older(tx, job) if checks.needs_older_runs(job.spec, run, recent) else []
    problems = checks.unusual(job.spec, run, recent, older)
    # Looking for an accepted job can read weeks of jobs, so it is left until it matters.
    if problems and older and (accepted_at := earlier_runs.last_baseline(tx, job)):
        older = [replace(r, is_standard=r.is_standard and r.as_of >= accepted_at) for r in older]
        return checks.unusual(job.spec, run, recent, older)
    return problems


def _join(problems: list[str]) -> str:
    return "; ".join(first_few(problems, MAX_PROBLEMS_SHOWN)) + "."
