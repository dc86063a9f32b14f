"""Whether a job spec is accepted, however it arrives."""

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import Role
from scheduler.archive import NO_ARCHIVE
from scheduler.config import Config
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import JobSpec
from scheduler.store.database import Transaction
from scheduler.store.schedules import schedules
from scheduler.store.tables import Job


def admit(spec: JobSpec, role: Role, config: Config) -> None:
    check_permissions(spec, role)
    require_redis(spec, config)
    if (spec.archive or spec.screenshot) and not config.archive_url:
        raise InvalidError(f"{'archive' if spec.archive else 'screenshot'}: {NO_ARCHIVE}")


def admit_again(tx: Transaction, job: Job, role: Role) -> None:
    """Any submit token may run a schedule, but only as it stands today."""
    if not (job.schedule and schedules.has_job_spec(tx, job.schedule, job.spec)):
        check_permissions(job.spec, role)


def require_redis(spec: JobSpec, config: Config) -> None:
    if spec.needs_frontier and not config.redis_url:
        raise InvalidError(
            f"{'resume' if spec.resume else 'workers'}: this needs a frontier, and so Redis; "
            "install redis-server for `crawlctl up`, or set CRAWL_REDIS_URL on the schedulers"
        )
