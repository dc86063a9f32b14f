"""One unit of a job's input, as a ``TaskSpider`` receives it."""

from dataclasses import dataclass, field
from typing import Any

from scrapy import Request

from crawlplatform.meta import TASK

TASK_SCHEDULER = "crawlplatform.workers.tasks.scheduler.TaskScheduler"  # for SCHEDULER


@dataclass(eq=False)
class Task:
    key: str
    """The task as it was submitted, such as a parcel's id, a URL or a domain."""
    data: dict[str, Any] = field(default_factory=dict)
    """The other columns of the task's row."""
    # The platform sets these. They are not part of the public interface.
    claim_number: int = field(default=0, init=False, repr=False)
    is_cancelled: bool = field(default=False, init=False, repr=False)
    exhausted_budget: str = field(default="", init=False, repr=False)


def task_of(request: Request) -> Task | None:
    task = request.meta.get(TASK)
    return task if isinstance(task, Task) else None
