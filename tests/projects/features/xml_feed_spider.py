from scrapy.spiders import XMLFeedSpider


class Feed(XMLFeedSpider):
    name = "it"
    start_urls = ["http://site.test/books.xml"]
    itertag = "book"

    def parse_node(self, response, node):
        return {"id": node.xpath("@id").get(), "title": node.xpath("text()").get()}
