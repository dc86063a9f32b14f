"""The last step of a verdict: a crawl that went well is held to its checks and to its past."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import ColumnElement, select

from crawlplatform.errors import ConflictError
from scheduler.policy import checks, documents
from scheduler.policy.checks import RECENT_RUNS, RunSample
from scheduler.policy.states import Reason, State
from scheduler.policy.verdict import Verdict
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs, replays
from scheduler.store.results import series
from scheduler.store.tables import Job

MAX_PROBLEMS_SHOWN = 5
MAX_ACCEPTED = 1000
# With another of these a job is about something else, and its past says nothing.
COMPARABLE_FIELDS = {"project", "spider", "args", "tasks"}


def check(tx: Transaction, job: Job, verdict: Verdict) -> Verdict:
    if verdict.state != State.SUCCEEDED:
        return verdict
    if problem := documents.unsupported(job.spec):  # a newer scheduler started the job
        message = f"{verdict.message} Part of its spec was not applied ({problem})."
        verdict = replace(verdict, message=message, complete=False)
    job.crawl_summary, job.crawl_complete = verdict.message, verdict.complete
    if job.is_verification and not verdict.complete and replays.source_of(tx, job).crawl_complete:
        short = f"The job that it replays was complete, and this is not. {verdict.message}"
        return Verdict(Reason.TOO_MANY_ERRORS, short, final=True)
    mend = "The site may have changed: mend the spider"
    if complaints := checks.missing_fields(job.spec, job.fill_rates):
        reason, mend = Reason.MISSING_FIELDS, f"{mend}."
    elif complaints := checks.unusual_drops(job.spec, _run(job), _recent(tx, job)):
        accept = f", or run `crawlctl accept {job.id}` if this is the new normal."
        reason, mend = Reason.UNUSUAL, mend + ("." if job.is_verification else accept)
    else:
        return verdict
    message = " ".join(
        [_listed(complaints), *([] if verdict.complete else [verdict.message]), mend]
    )
    return Verdict(reason, message, final=verdict.complete)


def accept(tx: Transaction, job: Job) -> list[Job]:
    """Make a job the new normal, unless a good one has followed it. It succeeds, and so do the
    unusual ones since the last good job before it that are like it. Return them, newest first."""
    if job.reason != Reason.UNUSUAL or job.state != State.FAILED or job.is_verification:
        raise ConflictError(
            f"job {job.id} did not fail for being unlike its schedule's recent runs, so there is "
            "nothing to accept; what `checks` demands is changed in the schedule"
        )
    job.is_baseline = not _is_past(tx, job)
    alike = [
        each
        for each in _unusual_around(tx, job)
        if each is job or (_subject(each) == _subject(job) and _is_like(each, job))
    ]
    for each in reversed(alike):
        jobs.accept(tx, each)
    return alike


def latest_unusual(tx: Transaction, schedule: str) -> Job:
    query = (
        select(Job)
        .where(*_unusual(series.require_for_schedule(tx, schedule)))
        .order_by(Job.as_of.desc())
    )
    if (job := tx.scalar(query.limit(1))) is None:
        raise ConflictError(f"no job of {schedule} has failed for being unlike its recent runs")
    if _is_past(tx, job):
        raise ConflictError(
            f"{schedule} has had a good job since {job.id}; give that id to accept it"
        )
    return jobs.get(tx, job.id, lock=True)


def _is_past(tx: Transaction, job: Job) -> bool:
    return bool(series.newest_good(tx, job.series, Job.as_of >= job.as_of, limit=1))


def _unusual_around(tx: Transaction, job: Job) -> Sequence[Job]:
    before = series.newest_good(tx, job.series, Job.as_of < job.as_of, limit=1)
    query = select(Job).where(*_unusual(job.series), *(Job.as_of > each.as_of for each in before))
    newest = query.order_by(Job.number.desc()).limit(MAX_ACCEPTED).with_for_update()
    return list(dict.fromkeys([*tx.scalars(newest), job]))


def _unusual(of: str) -> list[ColumnElement[bool]]:
    failed = (Job.state == State.FAILED, Job.reason == Reason.UNUSUAL)
    return [Job.series == of, Job.is_verification.is_(False), *failed]


def _is_like(job: Job, normal: Job) -> bool:
    return not checks.unusual_drops(job.spec, _run(job), [_run(normal)])


def _recent(tx: Transaction, job: Job) -> list[RunSample]:
    if not job.series.startswith(series.SCHEDULE_PREFIX):
        return []
    runs = []
    for each in series.newest_good(tx, job.series, Job.as_of <= job.as_of, limit=RECENT_RUNS):
        if _subject(each) == _subject(job) and (each.is_baseline or each.reason != Reason.ACCEPTED):
            runs.append(_run(each))
        if each.is_baseline:
            break
    return runs


def _subject(job: Job) -> object:
    return job.spec.model_dump(include=COMPARABLE_FIELDS)


def _run(job: Job) -> RunSample:
    return RunSample(
        job.fill_rates, max(job.task_counts.ended, 1) if job.task_counts else 1, job.crawl_complete
    )


def _listed(complaints: list[str]) -> str:
    more = len(complaints) - MAX_PROBLEMS_SHOWN
    shown = [*complaints[:MAX_PROBLEMS_SHOWN], *([f"and {more} more"] if more > 0 else [])]
    return "; ".join(shown) + "."
