from scrapy import Spider

LOG_FILE = "crawl.log"
JOBDIR = "state"


class Stateful(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        self.logger.info("A line of the spider's own")
        yield {"has_state": hasattr(self, "state")}
