"""Checks that a caller may use a job spec, and that the cluster has what the spec needs."""

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import Role
from scheduler.archive import NO_ARCHIVE
from scheduler.config import Config
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import JobSpec


def check_spec(spec: JobSpec, role: Role, config: Config) -> None:
    check_permissions(spec, role)
    require_redis(spec, config)
    if (spec.archive or spec.screenshot) and not config.archive_url:
        raise InvalidError(f"{'archive' if spec.archive else 'screenshot'}: {NO_ARCHIVE}")


def require_redis(spec: JobSpec, config: Config) -> None:
    if spec.needs_frontier and not config.redis_url:
        raise InvalidError(
            f"{'resume' if spec.resume else 'workers'}: this needs a frontier, and so Redis; "
            "install redis-server for `crawlctl up`, or set CRAWL_REDIS_URL on the schedulers"
        )
