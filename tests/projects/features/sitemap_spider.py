from scrapy.spiders import SitemapSpider


class Shop(SitemapSpider):
    name = "it"
    sitemap_urls = ["http://site.test/robots.txt"]
    sitemap_rules = [("/book/", "parse_book")]

    def sitemap_filter(self, entries):
        return (entry for entry in entries if not entry["loc"].endswith("/2"))

    def parse_book(self, response):
        yield {"title": response.css("h1::text").get()}
