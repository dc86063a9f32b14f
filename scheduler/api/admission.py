"""Whether a job spec is accepted, however it arrives."""

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import Role
from scheduler.config import Config
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import JobSpec


def admit(spec: JobSpec, role: Role, config: Config) -> None:
    check_permissions(spec, role)
    require_redis(spec, config)


def require_redis(spec: JobSpec, config: Config) -> None:
    if spec.needs_frontier and not config.redis_url:
        raise InvalidError(
            f"{'resume' if spec.resume else 'workers'}: this needs a frontier, and so Redis; "
            "install redis-server for `crawlctl up`, or set CRAWL_REDIS_URL on the schedulers"
        )
