from scrapy import Spider

CLOSESPIDER_ITEMCOUNT = 2
CONCURRENT_REQUESTS_PER_DOMAIN = 1
ITEM_PIPELINES = {"scrapy.pipelines.files.FilesPipeline": 1}
FILES_STORE = "downloads"
MEDIA_ALLOW_REDIRECTS = True


class Files(Spider):
    """Closes while most of its items are waiting for their files."""

    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        for number in range(9):
            yield {"file_urls": [f"http://site.test/file.pdf?{number}"]}
        yield {"file_urls": ["http://site.test/redirect?to=http://other.test/file.pdf"]}
