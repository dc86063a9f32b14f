import scrapy


class Books(scrapy.Spider):
    name = "books"

    def start_requests(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {"title": response.css("title::text").get()}
        yield from response.follow_all(response.css("a"))
