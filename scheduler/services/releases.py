"""Listing, rolling back, verifying and activating a project's releases."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, Field

from crawlplatform import __version__
from scheduler.policy.states import State
from scheduler.policy.units import show_count
from scheduler.services.job_views import JobView, view_job
from scheduler.services.obstacles import missing_spiders
from scheduler.services.views import from_row
from scheduler.store import batches
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import stats
from scheduler.store.releases import releases, verification
from scheduler.store.tables import Release


class ReleaseView(BaseModel):
    id: str
    project: str
    version: str
    active: bool
    spiders: list[str]
    addons: dict[str, int]
    pins: list[str]
    """The libraries that are installed for the release."""
    notices: list[str]
    """How the release differs from what its project asked for, such as a pin that was set aside."""
    runtime: str
    """The version of the egg's own copy of crawlplatform. Empty if it uses the node's copy."""
    has_older_runtime: bool
    sha256: str
    size: int
    created_at: datetime
    warnings: list[str] = Field(default=[], exclude_if=lambda warnings: not warnings)
    """Only in the answer to a rollback: the jobs that it leaves alone, and the spiders it lacks."""


class VerificationView(BaseModel):
    schedule: str
    job: JobView | None
    obstacle: str
    """Why there is no job."""


def list_active(db: Database) -> list[ReleaseView]:
    with db.read() as tx:
        return [_view(release, active=True) for release in releases.list_active(tx)]


def history(db: Database, project: str) -> list[ReleaseView]:
    with db.read() as tx:
        active = releases.get(tx, project)
        return [_view(each, active=each.id == active.id) for each in releases.history(tx, project)]


def roll_back(db: Database, project: str, version: str | None) -> ReleaseView:
    with db.write() as tx:
        release = releases.roll_back(tx, project, version)
    with db.read() as tx:
        return _view(release, active=True, warnings=_effects_of_activating(tx, release))


def preview_rollback(db: Database, project: str, version: str) -> ReleaseView:
    with db.read() as tx:
        release = releases.get(tx, project, version)
        return _view(release, active=False, warnings=_effects_of_activating(tx, release))


def verify(db: Database, release_id: str) -> list[VerificationView]:
    """Queue a verification job for each schedule. A second call returns the same jobs."""
    with db.read() as tx:
        planned = verification.plan(tx, verification.get_candidate(tx, release_id))
    found = {each.schedule: each for each in planned}
    for batch in batches.split([each for each in planned if each.original], JOBS_PER_BATCH):
        with db.write() as tx:
            release = verification.get_candidate(tx, release_id, lock=True)
            found |= {each.schedule: verification.start(tx, release, each) for each in batch}
    with db.read() as tx:
        return [
            VerificationView(
                schedule=each.schedule,
                job=view_job(tx, each.job) if each.job else None,
                obstacle=each.skip_reason,
            )
            for each in found.values()
        ]


def activate(db: Database, release_id: str) -> ReleaseView:
    with db.read() as tx:
        verification.require_passed(tx, verification.get_candidate(tx, release_id))
    with db.write() as tx:
        candidate = verification.get_candidate(tx, release_id, lock=True)
        return _view(verification.activate(tx, candidate), active=True)


def _effects_of_activating(tx: Transaction, release: Release) -> list[str]:
    kept: Counter[State] = Counter()
    for release_id, state, count in stats.count_active_by_release(tx, release.project):
        kept[state] += count if release_id != release.id else 0
    jobs = " and ".join(
        show_count(count, f"{state} job") for state, count in sorted(kept.items()) if count
    )
    keeping = (
        f"A job keeps the release that it was queued with, so {jobs} will not use version "
        f"{release.version}. To change that, cancel and retry them."
    )
    return [*([keeping] if jobs else []), *missing_spiders(tx, [release])]


def _view(release: Release, *, active: bool, warnings: Sequence[str] = ()) -> ReleaseView:
    return from_row(
        ReleaseView,
        release,
        active=active,
        warnings=list(warnings),
        notices=release.notices or [],
        has_older_runtime=_is_older(release.runtime),
    )


def _is_older(runtime: str) -> bool:
    try:
        return Version(runtime) < Version(__version__)
    except InvalidVersion:
        return False
