"""What a retry and a replay share: the choice between a job's spec and its schedule's."""

from enum import StrEnum

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Role
from scheduler.policy.permissions import check_permissions
from scheduler.policy.spec_changes import describe_changes
from scheduler.policy.specs import JobSpec
from scheduler.store.database import Transaction
from scheduler.store.jobs import replays
from scheduler.store.results.earlier_runs import COMPARABLE_FIELDS
from scheduler.store.tables import Job, Schedule
from scheduler.store.tasks import task_lists

# Any submit token may change these keys of an active job.
ADJUSTABLE_KEYS = ("priority", "workers")
OUTDATED = "Its spec is older than the schedule's: {}. `--present-spec` uses the schedule's."


class WhichSpec(StrEnum):
    ORIGINAL = "original"
    PRESENT = "present"


def check_rerun(tx: Transaction, job: Job, role: Role) -> None:
    """Check that a role may run a stored job's spec.

    Only an admin writes schedules, so any submit token may run a job that is what its schedule
    would run today. Any other job is checked as if the caller had submitted it.
    """
    if job.spec != _as_schedule_would_run(tx, job):
        check_permissions(job.spec, role)


def present_spec(tx: Transaction, job: Job) -> JobSpec:
    if not (job.schedule and (schedule := tx.get(Schedule, job.schedule))):
        raise ConflictError(f"spec: job {job.id} has no schedule that exists; use its own spec")
    return schedule.spec.job_spec()


def changes_since(tx: Transaction, job: Job, *, keeps_tasks: bool = False) -> list[str]:
    """Say how the job's schedule differs by now. A replay always keeps its original's tasks."""
    present = _as_schedule_would_run(tx, job)
    ignored = {"tasks"} if keeps_tasks or job.replay_of else set()
    return describe_changes(job.spec, present, ignored) if present else []


def crawls_something_else(tx: Transaction, job: Job) -> bool:
    """Whether the job's items are not comparable with those that its schedule gets now."""
    present = _as_schedule_would_run(tx, job) or job.spec
    return any(getattr(job.spec, name) != getattr(present, name) for name in COMPARABLE_FIELDS)


def warn_if_outdated(rerun: Job, changes: list[str]) -> None:
    if changes:
        warn(rerun, OUTDATED.format("; ".join(changes)))


def warn(job: Job, warning: str) -> None:
    job.warnings = [*(job.warnings or ()), warning]


def _as_schedule_would_run(tx: Transaction, job: Job) -> JobSpec | None:
    if not (job.schedule and (schedule := tx.get(Schedule, job.schedule))):
        return None
    current = schedule.spec.job_spec()
    differences = {key: getattr(job.spec, key) for key in ADJUSTABLE_KEYS}
    if current.tasks:  # a job stores inline tasks as the name of a list
        differences["tasks"] = task_lists.name_of(current.tasks)
    if job.replay_of:
        differences |= replays.NO_ARCHIVE
    return current.model_copy(update=differences)
