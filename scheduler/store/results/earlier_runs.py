"""Finds the earlier jobs of a schedule that show whether a job's counts and values are unusual."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import ColumnElement, select

from scheduler.policy.checks import RECENT_RUNS
from scheduler.policy.declines import LOOK_BACK, RUNS_PER_LEVEL
from scheduler.policy.run_samples import RunSample
from scheduler.policy.states import Completeness, Reason
from scheduler.store.database import Transaction
from scheduler.store.results import series
from scheduler.store.tables import Job

# Jobs that differ in one of these fields crawl different things, and are not compared.
COMPARABLE_FIELDS = {"project", "spider", "args", "tasks"}


def recent(tx: Transaction, job: Job, *conditions: ColumnElement[bool]) -> list[RunSample]:
    runs, spec = [], comparable_spec(job)
    earlier = (Job.as_of <= job.as_of, *conditions)
    for each in series.newest_good(tx, job.series, *earlier, limit=RECENT_RUNS):
        if comparable_spec(each) == spec and (each.is_baseline or each.reason != Reason.ACCEPTED):
            runs.append(_sample_with_retries(tx, each))
        if each.is_baseline:
            break
    return runs


def older(tx: Transaction, job: Job) -> list[RunSample]:
    """Return the first few complete crawls since each of ``LOOK_BACK`` ago, unusual or not."""
    query = select(Job).where(
        Job.series == job.series,
        Job.as_of < job.as_of,
        Job.is_verification.is_(False),
        Job.crawl_complete,
        Job.reason.in_([Reason.FINISHED, Reason.ACCEPTED, Reason.UNUSUAL]),
    )
    query = query.order_by(Job.as_of).limit(RUNS_PER_LEVEL)
    found: list[Job] = []
    for age in sorted(LOOK_BACK, reverse=True):
        # In a young schedule, several ages lead to its first jobs.
        if not found or found[-1].as_of < job.as_of - age:
            found += tx.scalars(query.where(Job.as_of >= job.as_of - age))
    spec = comparable_spec(job)
    return [
        replace(sample_of([each]), is_standard=each.is_baseline or each.reason == Reason.FINISHED)
        for each in found
        if comparable_spec(each) == spec
    ]


def last_baseline(tx: Transaction, job: Job) -> datetime | None:
    """The time of the last job that was accepted as the new normal, as far back as ``older``."""
    period = series.within(job.as_of - max(LOOK_BACK), job.as_of)
    query = select(Job.as_of).where(Job.series == job.series, *period, Job.is_baseline)
    return tx.scalar(query.order_by(Job.as_of.desc()).limit(1))


def comparable_spec(job: Job) -> object:
    return job.spec.model_dump(include=COMPARABLE_FIELDS)


def sample_of(parts: Sequence[Job]) -> RunSample:
    job, *retries = parts
    return RunSample(
        sum((each.fill_rates for each in retries), job.fill_rates),
        max(job.task_counts.ended, 1) if job.task_counts else 1,
        job.crawl_complete or job.data == Completeness.COMPLETE,
        job.as_of,
    )


def _sample_with_retries(tx: Transaction, job: Job) -> RunSample:
    return sample_of(series.parts(tx, job) if job.window_data else [job])
