import sys

from scrapy import Spider
from twisted.internet.threads import deferToThread

TWISTED_REACTOR = "twisted.internet.selectreactor.SelectReactor"
ITEM_PIPELINES = {f"{__name__}.InThread": 1, "scrapy.pipelines.files.FilesPipeline": 2}
FILES_STORE = "downloads"


class InThread:
    def process_item(self, item):
        return deferToThread(dict, item, in_thread=True)


class Books(Spider):
    name = "it"
    start_urls = ["http://site.test/book/1", "http://site.test/redirect?to=/book/2"]

    def parse(self, response):
        reactor = type(sys.modules["twisted.internet.reactor"]).__name__
        yield {"url": response.url, "reactor": reactor, "file_urls": ["http://site.test/file.pdf"]}
