"""Jobs as scrapyd's clients see them: pending, running or finished."""

from dataclasses import dataclass
from typing import Literal

from crawlplatform.errors import NotFoundError
from scheduler.policy.states import State
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import attempts, jobs, stats
from scheduler.store.releases import releases
from scheduler.store.tables import Job

Phase = Literal["pending", "running", "finished"]

MAX_ACTIVE_LISTED = 1000
MAX_FINISHED_LISTED = 100
ACTIVE_PHASES: dict[State, Phase] = {State.QUEUED: "pending", State.RUNNING: "running"}


@dataclass(frozen=True)
class ListedJob:
    job: Job
    pid: int | None


def phase_of(job: Job) -> Phase:
    return ACTIVE_PHASES.get(job.state, "finished")


def list_by_phase(db: Database, project: str | None = None) -> dict[Phase, list[ListedJob]]:
    """List active jobs oldest first, and then the jobs that ended last.

    A client that polls thus sees a long job end, however many jobs were submitted after it.
    """
    with db.read() as tx:
        if project is not None:
            releases.get(tx, project)
        found: dict[int, Job] = {}  # by number, since a job may move on between two queries
        for state in ACTIVE_PHASES:
            active = jobs.list_newest(tx, limit=MAX_ACTIVE_LISTED, states=[state], project=project)
            found |= {job.number: job for job in reversed(active)}
        found |= {job.number: job for job in stats.last_ended(tx, MAX_FINISHED_LISTED, project)}
        pids = {each.job_number: each.pid for each in attempts.for_jobs(tx, found.values())}
    listed: dict[Phase, list[ListedJob]] = {"pending": [], "running": [], "finished": []}
    for job in found.values():
        listed[phase_of(job)].append(ListedJob(job, pids.get(job.number)))
    return listed


def find(tx: Transaction, job_or_attempt: str, project: str | None) -> Job | None:
    """Find a job by its id, or by the id that a node shows for one of its attempts."""
    job = tx.find(Job, Job.id == attempts.job_id_of(job_or_attempt))
    return job if job and project in (None, job.project) else None


def get(db: Database, project: str, spider: str, job_or_attempt: str) -> Job:
    with db.read() as tx:
        job = find(tx, job_or_attempt, project)
    if job is None or job.spider != spider:
        raise NotFoundError(f"{project}'s spider {spider!r} has no job {job_or_attempt!r}")
    return job
