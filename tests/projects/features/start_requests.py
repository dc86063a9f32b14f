from scrapy import Request, Spider


class Old(Spider):
    name = "it"

    def start_requests(self):
        yield Request("http://site.test/book/1")

    def parse(self, response):
        yield {"url": response.url}
