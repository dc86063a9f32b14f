from scrapy import Spider

ITEM_PIPELINES = {"scrapy.pipelines.files.FilesPipeline": 1}
FILES_STORE = "downloads"
MEDIA_ALLOW_REDIRECTS = True


class Files(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        yield {"file_urls": ["http://site.test/redirect?to=http://other.test/file.pdf"]}
        yield {"file_urls": ["http://site.test/status?code=403"]}
