"""/api/projects. Deploying is scrapyd's /addversion.json."""

from datetime import datetime

from fastapi import APIRouter
from packaging import version
from pydantic import BaseModel

from crawlplatform import __version__
from scheduler.api.dependencies import ADMIN, READ, Db
from scheduler.api.paging import Page
from scheduler.policy.specs import StrictModel, Version
from scheduler.store.releases import releases
from scheduler.store.tables import Release

router = APIRouter(prefix="/api/projects", tags=["projects"], dependencies=[READ])


class ReleaseView(BaseModel):
    id: str
    project: str
    version: str
    active: bool
    spiders: list[str]
    addons: dict[str, int]
    pins: list[str]
    """The libraries that are installed for it."""
    runtime: str
    """The version of its own copy of crawlplatform. Empty if it uses the node's."""
    has_older_runtime: bool
    sha256: str
    size: int
    created_at: datetime


class Rollback(StrictModel):
    version: Version | None = None


@router.get("")
def list_projects(db: Db) -> Page[ReleaseView]:
    """The active release of each."""
    with db.read() as tx:
        return Page(
            results=[view_release(release, active=True) for release in releases.list_active(tx)]
        )


@router.get("/{project}/releases")
def list_releases(project: str, db: Db) -> Page[ReleaseView]:
    """Newest first."""
    with db.read() as tx:
        active = releases.get(tx, project)
        history = releases.history(tx, project)
    return Page(
        results=[view_release(release, active=release.id == active.id) for release in history]
    )


@router.post("/{project}/rollback", dependencies=[ADMIN])
def roll_back(project: str, db: Db, to: Rollback | None = None) -> ReleaseView:
    """Activate the given version, or else the release before the active one."""
    with db.write() as tx:
        return view_release(
            releases.roll_back(tx, project, to.version if to else None), active=True
        )


def view_release(release: Release, *, active: bool) -> ReleaseView:
    computed = {"active": active, "has_older_runtime": _is_older(release.runtime)}
    stored = ReleaseView.model_fields.keys() - computed
    return ReleaseView.model_validate({name: getattr(release, name) for name in stored} | computed)


def _is_older(runtime: str) -> bool:
    try:
        return version.parse(runtime) < version.parse(__version__)
    except version.InvalidVersion:
        return False
