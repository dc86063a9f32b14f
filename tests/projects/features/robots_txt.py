from scrapy import Request, Spider


class Obeys(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        yield Request("http://site.test/private?obeyed", self.page)
        yield Request("http://site.test/redirect?to=/private?redirected", self.page)
        yield Request("http://site.test/private?anyway", self.page, meta={"dont_obey_robotstxt": 1})

    def page(self, response):
        yield {"url": response.url}
