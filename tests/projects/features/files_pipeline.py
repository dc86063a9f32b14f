from scrapy import Spider

ITEM_PIPELINES = {"scrapy.pipelines.files.FilesPipeline": 1}
FILES_STORE = "downloads"


class Files(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        yield {"file_urls": ["http://site.test/file.pdf?1", "http://other.test/file.pdf?2"]}
        yield {"file_urls": ["http://site.test/file.pdf?1", "http://site.test/status?code=404"]}
        yield {"file_urls": ["http://site.test/redirect?to=/file.pdf", "http://site.test/private"]}
        yield {"file_urls": ["data:text/plain,inline"]}
