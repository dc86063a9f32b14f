"""/releases"""

from fastapi import APIRouter, Request, Response

from scheduler.api.dependencies import Db
from scheduler.api.projects import list_projects, list_releases
from scheduler.dashboard.rendering import render

router = APIRouter()

# With more, only the chosen one shows its history.
MAX_UNFOLDED = 5


@router.get("/releases")
def show_releases(request: Request, db: Db, project: str | None = None) -> Response:
    active = list_projects(db).results
    everything = [each.project for each in active] if len(active) <= MAX_UNFOLDED else []
    unfolded = [project] if project else everything
    histories = {name: list_releases(name, db).results for name in unfolded}
    others = [each for each in active if each.project not in histories]
    return render(request, "releases", histories=histories, others=others)
