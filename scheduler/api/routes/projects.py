"""/api/projects. A project is deployed through scrapyd's /addversion.json."""

from fastapi import APIRouter

from scheduler.api.dependencies import ADMIN, READ, Db
from scheduler.policy.spec_types import StrictModel, Version
from scheduler.services import releases
from scheduler.services.releases import ReleaseView
from scheduler.services.views import Page

router = APIRouter(prefix="/api/projects", tags=["projects"], dependencies=[READ])


class Rollback(StrictModel):
    version: Version | None = None


@router.get("")
def list_projects(db: Db) -> Page[ReleaseView]:
    """List the active release of each project."""
    return Page(results=releases.list_active(db))


@router.get("/{project}/releases")
def list_releases(project: str, db: Db) -> Page[ReleaseView]:
    """List a project's releases, newest first."""
    return Page(results=releases.history(db, project))


@router.post("/{project}/rollback", dependencies=[ADMIN])
def roll_back(project: str, db: Db, to: Rollback | None = None) -> ReleaseView:
    """Activate the given version, or else the release before the active one."""
    return releases.roll_back(db, project, to.version if to else None)
