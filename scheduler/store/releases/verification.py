"""Verifies a new release by replaying each schedule's last good job before it is activated."""

from dataclasses import dataclass

from crawlplatform.errors import ConflictError, NotFoundError
from scheduler.policy.states import State
from scheduler.store.database import Transaction
from scheduler.store.jobs import replays
from scheduler.store.releases import releases
from scheduler.store.results import series
from scheduler.store.schedules import schedules
from scheduler.store.tables import Job, Project, Release, Schedule


@dataclass(frozen=True)
class Verification:
    schedule: str
    job: Job | None
    skip_reason: str = ""
    """Why there is no job."""


def lock_candidate(tx: Transaction, release_id: str) -> Release:
    release = tx.lock(Release, Release.id == release_id, Release.checked.is_(True))
    if release is None or not release.candidate:
        raise NotFoundError(f"no release {release_id!r} is waiting to be verified")
    return release


def start(tx: Transaction, release: Release) -> list[Verification]:
    """Queue a verification job for each schedule. A second call returns the same jobs."""
    started = {job.series: job for job in replays.verification_jobs(tx, release)}
    return [
        Verification(schedule.name, started[name])
        if (name := series.for_schedule(schedule.name)) in started
        else _start_for(tx, release, schedule)
        for schedule in schedules.list_by_name(tx)
        if schedule.spec.project == release.project
    ]


def activate(tx: Transaction, release: Release) -> Release:
    for each in start(tx, release):
        if each.job and each.job.state != State.SUCCEEDED:
            raise ConflictError(
                f"the release has not passed for {each.schedule}, so the active one stays"
            )
    if tx.lock(Project, Project.name == release.project):
        active = releases.get(tx, release.project)
        if active.number > release.number:
            raise ConflictError(f"version {active.version} was deployed meanwhile; deploy again")
    return releases.activate(tx, release)


def _start_for(tx: Transaction, release: Release, schedule: Schedule) -> Verification:
    spider = schedule.spec.spider
    if spider not in release.spiders:
        raise ConflictError(f"the schedule {schedule.name} runs {spider}, which the egg lacks")
    same = (Job.project == release.project, Job.spider == spider)
    if not (good := series.newest_good(tx, series.for_schedule(schedule.name), *same, limit=1)):
        return Verification(schedule.name, None, "it has no good job yet")
    try:
        return Verification(schedule.name, replays.submit_verification(tx, good[0], release))
    except ConflictError as error:
        return Verification(schedule.name, None, str(error))
