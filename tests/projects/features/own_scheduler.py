from collections import deque

from scrapy import Spider
from scrapy.core.scheduler import BaseScheduler

SCHEDULER = f"{__name__}.OnlyOdd"


class OnlyOdd(BaseScheduler):
    def __init__(self):
        self.queue = deque()

    def has_pending_requests(self):
        return bool(self.queue)

    def enqueue_request(self, request):
        if is_odd := int(request.url[-1]) % 2 == 1:
            self.queue.append(request)
        return is_odd

    def next_request(self):
        return self.queue.popleft() if self.queue else None


class Books(Spider):
    name = "it"
    start_urls = [f"http://site.test/book/{number}" for number in range(1, 7)]

    def parse(self, response):
        yield {"url": response.url}
