"""The base class of a spider that works from tasks."""

from collections.abc import AsyncIterator, Iterable
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler

from crawlplatform.task import TASK_SCHEDULER, Task


class TaskSpider(Spider):
    """To run one without a cluster, use ``scrapy crawl NAME -a tasks=FILE`` or ``tasks=A,B``."""

    tasks = ""
    column = ""
    tasks_encoding = ""
    """The argument ``encoding``. A spider's own attribute of that name may mean something else."""
    partial_tasks = False
    """Whether a task that has lost some of its pages still succeeds."""

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        if spider.tasks and crawler.settings.get("CRAWL_JOB_ID"):  # it could read a node's file
            raise ValueError("the argument tasks is for scrapy crawl; give the job itself tasks")
        if spider.tasks:
            spider.tasks_encoding = kwargs.get("encoding", spider.tasks_encoding)
            crawler.settings.setdict(
                {"SCHEDULER": TASK_SCHEDULER, "CRAWL_HAS_WORKER": True}, "cmdline"
            )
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
