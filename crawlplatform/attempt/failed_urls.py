"""Collects the URLs that failed in a task, or in a job that has no frontier."""

from scrapy import Request

from crawlplatform.ids import short_id
from crawlplatform.protocol import MAX_REPORTED_FAILURES, Outcome, WorkUnit


class FailedUrls:
    def __init__(self) -> None:
        self._by_id: dict[str, WorkUnit] = {}

    def record(self, request: Request | None, outcome: Outcome, cause: str) -> None:
        if request is None or not (self._by_id or outcome.is_failure):
            return
        id_ = short_id(request.method, request.url, request.body)
        if not outcome.is_failure:
            self._by_id.pop(id_, None)  # the spider requested it again, and it worked
        elif len(self._by_id) < MAX_REPORTED_FAILURES:
            self._by_id[id_] = WorkUnit(id=id_, url=request.url, outcome=outcome, cause=cause)

    def units(self) -> list[WorkUnit]:
        return list(self._by_id.values())
