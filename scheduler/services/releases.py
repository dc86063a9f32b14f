"""Listing, rolling back, verifying and activating a project's releases."""

from datetime import datetime

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel

from crawlplatform import __version__
from scheduler.services.job_views import JobView, view_job
from scheduler.services.views import from_row
from scheduler.store import batches
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.database import Database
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
        return _view(releases.roll_back(tx, project, version), active=True)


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


def _view(release: Release, *, active: bool) -> ReleaseView:
    return from_row(
        ReleaseView,
        release,
        active=active,
        notices=release.notices or [],
        has_older_runtime=_is_older(release.runtime),
    )


def _is_older(runtime: str) -> bool:
    try:
        return Version(runtime) < Version(__version__)
    except InvalidVersion:
        return False
