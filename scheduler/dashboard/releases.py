"""/releases"""

from fastapi import APIRouter, Request, Response

from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db
from scheduler.dashboard.actions import Action, Click, Done, Preview
from scheduler.dashboard.rendering import render
from scheduler.services import releases

router = APIRouter()

# With more projects than this, only the chosen project's history is shown.
MAX_EXPANDED = 5


@router.get("/releases")
def show_releases(request: Request, db: Db, project: str | None = None) -> Response:
    active = releases.list_active(db)
    by_default = [each.project for each in active] if len(active) <= MAX_EXPANDED else []
    expanded = [project] if project else by_default
    histories = {name: releases.history(db, name) for name in expanded}
    others = [each for each in active if each.project not in histories]
    return render(request, "releases", histories=histories, others=others)


def _preview_activation(click: Click) -> Preview:
    release = releases.preview_rollback(click.db, click.project, click.name)
    return Preview(f"{release.project} {release.version}", release.warnings)


@Action(
    "/releases/{project}/{name}/activate",
    "Activate release",
    Role.ADMIN,
    "The project's jobs that are submitted from now on use this release.",
    back="/releases?project={project}",
    preview=_preview_activation,
)
def activate_release(click: Click) -> Done:
    release = releases.roll_back(click.db, click.project, click.name)
    return Done(" ".join([f"You activated version {release.version}.", *release.warnings]))
