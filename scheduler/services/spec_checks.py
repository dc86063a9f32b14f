"""Checks that a caller may use a job spec, and that the cluster has what the spec needs."""

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import Role
from scheduler.archive import NO_ARCHIVE
from scheduler.config import Config
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import JobSpec
from scheduler.store.database import Transaction
from scheduler.store.tables import Job, Schedule
from scheduler.store.tasks import task_lists

# Any submit token may change these keys of an active job.
ADJUSTABLE_KEYS = ("priority", "workers")


def check_spec(spec: JobSpec, role: Role, config: Config) -> None:
    check_permissions(spec, role)
    require_redis(spec, config)
    if (spec.archive or spec.screenshot) and not config.archive_url:
        raise InvalidError(f"{'archive' if spec.archive else 'screenshot'}: {NO_ARCHIVE}")


def check_rerun(tx: Transaction, job: Job, role: Role) -> None:
    """Check that a role may run a stored job's spec.

    Only an admin writes schedules, so any submit token may run a job that is what its schedule
    would run today. Any other job is checked as if the caller had submitted it.
    """
    if not _matches_its_schedule(tx, job):
        check_permissions(job.spec, role)


def require_redis(spec: JobSpec, config: Config) -> None:
    if spec.needs_frontier and not config.redis_url:
        raise InvalidError(
            f"{'resume' if spec.resume else 'workers'}: this needs a frontier, and so Redis; "
            "install redis-server for `crawlctl up`, or set CRAWL_REDIS_URL on the schedulers"
        )


def _matches_its_schedule(tx: Transaction, job: Job) -> bool:
    if not (job.schedule and (schedule := tx.get(Schedule, job.schedule))):
        return False
    current = schedule.spec.job_spec()
    differences = {key: getattr(job.spec, key) for key in ADJUSTABLE_KEYS}
    if current.tasks:  # a job stores inline tasks as the name of a list
        differences["tasks"] = task_lists.name_of(current.tasks)
    if job.replay_of:  # a replay reads an archive and writes none
        differences["archive"] = False
    return job.spec == current.model_copy(update=differences)
