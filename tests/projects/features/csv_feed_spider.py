from scrapy.spiders import CSVFeedSpider


class Feed(CSVFeedSpider):
    name = "it"
    start_urls = ["http://site.test/books.csv"]
    delimiter = ";"

    def parse_row(self, response, row):
        return row
