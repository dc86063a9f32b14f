"""The base class of a spider that is handed its work."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler

TASK_SETTINGS = {
    "SCHEDULER": "crawlplatform.workers.tasks.scheduler.TaskWorker",
    "CRAWL_HAS_WORKER": True,
}


@dataclass(eq=False)
class Task:
    key: str
    """As it was submitted: a parcel's id, a URL, a domain."""
    data: dict[str, Any] = field(default_factory=dict)
    """The other columns of its row."""
    _turn: int = field(default=0, init=False, repr=False)
    _withdrawn: bool = field(default=False, init=False, repr=False)


class TaskSpider(Spider):
    """``scrapy crawl NAME -a tasks=FILE``, or ``-a tasks=KEY,KEY``, runs one with no cluster."""

    tasks = ""
    column = ""
    partial_tasks = False
    """Whether a task that has lost some of its pages still succeeds."""

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        if spider.tasks and crawler.settings.get("CRAWL_JOB_ID"):  # it could name a node's file
            raise ValueError("the argument tasks is for scrapy crawl; give the job itself tasks")
        if spider.tasks:
            crawler.settings.setdict(TASK_SETTINGS, "cmdline")
        return spider

    def requests_for(self, task: Task) -> Iterable[Request] | AsyncIterator[Request] | Request:
        raise NotImplementedError(f"{type(self).__name__} must define requests_for(self, task)")

    async def start(self) -> AsyncIterator[Any]:
        if not self.start_urls:
            raise ValueError(
                f"{self.name} works from tasks; use crawlctl run --tasks, or scrapy crawl -a tasks="
            )
        async for output in super().start():
            yield output
