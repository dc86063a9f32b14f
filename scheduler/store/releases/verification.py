"""Verifies a new release by replaying each schedule's last good job before it is activated."""

from dataclasses import dataclass

from crawlplatform.errors import ConflictError, NotFoundError
from scheduler.policy.states import State
from scheduler.store.database import Transaction
from scheduler.store.jobs import replays
from scheduler.store.releases import releases
from scheduler.store.results import series
from scheduler.store.schedules import search
from scheduler.store.tables import Job, Project, Release, Schedule


@dataclass(frozen=True)
class Verification:
    schedule: str
    job: Job | None = None
    skip_reason: str = ""
    """Why there is no job."""
    original: Job | None = None
    """The job to replay, if its replay has yet to be queued."""


def get_candidate(tx: Transaction, release_id: str, *, lock: bool = False) -> Release:
    find = tx.lock if lock else tx.find
    release = find(Release, Release.id == release_id, Release.checked.is_(True))
    if release is None or not release.candidate:
        raise NotFoundError(f"no release {release_id!r} is waiting to be verified")
    return release


def plan(tx: Transaction, release: Release) -> list[Verification]:
    """Say how each of the project's schedules is verified. This changes nothing."""
    started = {job.series: job for job in replays.verification_jobs(tx, release)}
    return [
        Verification(schedule.name, started[name])
        if (name := series.for_schedule(schedule.name)) in started
        else _plan_for(tx, release, schedule)
        for schedule in search.mentioning(tx, release.project)
        if schedule.spec.project == release.project
    ]


def start(tx: Transaction, release: Release, planned: Verification) -> Verification:
    """Queue a verification's job, unless another call has. The release is locked."""
    if (original := planned.original) is None:
        return planned
    if started := replays.verification_jobs(tx, release, Job.series == original.series):
        return Verification(planned.schedule, started[0])
    try:
        return Verification(planned.schedule, replays.submit_verification(tx, original, release))
    except ConflictError as error:
        return Verification(planned.schedule, skip_reason=str(error))


def require_passed(tx: Transaction, release: Release) -> None:
    for each in plan(tx, release):
        if each.original or (each.job and each.job.state != State.SUCCEEDED):
            raise ConflictError(
                f"the release has not passed for {each.schedule}, so the active one stays"
            )


def activate(tx: Transaction, release: Release) -> Release:
    if tx.lock(Project, Project.name == release.project):
        active = releases.get(tx, release.project)
        if active.number > release.number:
            raise ConflictError(f"version {active.version} was deployed meanwhile; deploy again")
    return releases.activate(tx, release)


def _plan_for(tx: Transaction, release: Release, schedule: Schedule) -> Verification:
    spider = schedule.spec.spider
    if spider not in release.spiders:
        raise ConflictError(f"the schedule {schedule.name} runs {spider}, which the egg lacks")
    same = (Job.project == release.project, Job.spider == spider)
    if not (good := series.newest_good(tx, series.for_schedule(schedule.name), *same, limit=1)):
        return Verification(schedule.name, skip_reason="it has no good job yet")
    try:
        replays.original_of(tx, good[0])
    except ConflictError as error:
        return Verification(schedule.name, skip_reason=str(error))
    return Verification(schedule.name, original=good[0])
