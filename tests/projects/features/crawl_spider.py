from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule


class Shop(CrawlSpider):
    name = "it"
    start_urls = ["http://site.test/"]
    rules = (
        Rule(LinkExtractor(allow="/list/"), process_request="tag"),
        Rule(
            LinkExtractor(allow="/book/", deny="/book/3"), "parse_book", cb_kwargs={"kind": "book"}
        ),
    )

    def tag(self, request, response):
        return request.replace(headers={"X-Rule": "list"})

    def parse_start_url(self, response):
        yield {"start": response.url}

    def parse_book(self, response, kind):
        yield {kind: response.css("h1::text").get(), "link": response.meta["link_text"]}
