"""/api/lists: files of tasks, saved under a name that a job or a schedule gives as its `tasks`."""

import tempfile

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict

from crawlplatform.errors import ConflictError, ForbiddenError
from crawlplatform.protocol import Role
from crawlplatform.task_files.entries import read_tasks
from scheduler.api.dependencies import NEW_WORK, READ, Db, Submitter
from scheduler.api.paging import Limit, Page, split
from scheduler.policy.specs import Name
from scheduler.store.database import Database
from scheduler.store.schedules import schedules
from scheduler.store.tasks import task_lists

router = APIRouter(prefix="/api/lists", tags=["tasks"], dependencies=[READ])

FILE = {"requestBody": {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}}


class ListView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    name: str
    size: int
    duplicates: int
    """Rows that were dropped, because an earlier one has their key."""


@router.get("")
def list_lists(db: Db, limit: Limit = 100, cursor: str = "") -> Page[ListView]:
    with db.read() as tx:
        found = task_lists.list_by_name(tx, after=cursor, limit=limit + 1)
    page, following = split(found, limit, lambda each: each.name)
    return Page(results=list(map(ListView.model_validate, page)), next=following)


@router.put("/{name}", dependencies=[NEW_WORK], openapi_extra=FILE)
async def save_list(
    name: Name,
    request: Request,
    db: Db,
    caller: Submitter,
    column: str = "",
    temporary: bool = False,
) -> ListView:
    """The body is the file. Jobs that have the list of this name keep theirs. A temporary list is
    not shown, and lasts as long as its jobs."""
    if caller.role != Role.ADMIN and (users := await run_in_threadpool(_schedules_with, db, name)):
        raise ForbiddenError(f"the schedule {users[0]} has this list, so it needs an admin token")
    with tempfile.TemporaryFile() as file:
        async for piece in request.stream():
            file.write(piece)
        file.seek(0)
        saved = await run_in_threadpool(
            lambda: task_lists.save(db.write, name, read_tasks(file, column), temporary=temporary)
        )
    return ListView.model_validate(saved)


@router.delete("/{name}", status_code=204)
def remove_list(name: Name, db: Db, caller: Submitter) -> None:
    if users := _schedules_with(db, name):
        raise ConflictError(f"the schedule {users[0]} has this list; change that first")
    with db.write() as tx:
        task_lists.get(tx, name).name = None


def _schedules_with(db: Database, name: str) -> list[str]:
    with db.read() as tx:
        return [
            each.name
            for each in schedules.list_by_name(tx)
            if each.spec.tasks and task_lists.name_of(each.spec.tasks) == name
        ]
