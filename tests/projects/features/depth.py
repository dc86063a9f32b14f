from scrapy import Spider

DEPTH_LIMIT = 3
DEPTH_PRIORITY = 1
DEPTH_STATS_VERBOSE = True
SCHEDULER_MEMORY_QUEUE = "scrapy.squeues.FifoMemoryQueue"


class Deep(Spider):
    name = "it"
    start_urls = ["http://site.test/chain?n=0"]

    def parse(self, response):
        yield {"depth": response.meta["depth"], "priority": response.request.priority}
        yield from response.follow_all(css="a")
