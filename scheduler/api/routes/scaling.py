"""/api/capacity, for whatever starts and stops nodes."""

from typing import Annotated

from fastapi import APIRouter, Query

from crawlplatform.errors import InvalidError
from scheduler.api.dependencies import NODE, READ, Db
from scheduler.policy.spec_types import Duration, Label
from scheduler.policy.units import parse_duration
from scheduler.services import capacity
from scheduler.services.capacity import Capacity, LaunchRequest
from scheduler.services.views import Page

router = APIRouter(prefix="/api/capacity", tags=["nodes"])

LabelList = Annotated[str | None, Query(max_length=1000)]


@router.get("", dependencies=[READ])
def read_capacity(
    db: Db, label: LabelList = None, pool: LabelList = None, ahead: Duration = "1m"
) -> Capacity:
    """With `label`, count the work that needs that label.

    With `pool`, a list of labels with commas, count the work that needs some of them and no others.
    An empty `pool` is for the work that needs no label. While this route is being polled, a
    cluster without nodes is healthy, and a deploy waits for one.
    """
    if label and pool is not None:
        raise InvalidError("give only one of label and pool")
    labels = frozenset((label or pool or "").replace(",", " ").split())
    return capacity.read(db, labels, is_pool=pool is not None, ahead=parse_duration(ahead))


@router.post("/launches", dependencies=[NODE], include_in_schema=False)
def launch_nodes(request: LaunchRequest, db: Db) -> Page[str]:
    return Page(results=capacity.launch(db, request))


@router.delete("/launches/{name}", status_code=204, dependencies=[NODE], include_in_schema=False)
def cancel_launch(name: Label, db: Db) -> None:
    capacity.cancel_launch(db, name)
