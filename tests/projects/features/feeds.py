from scrapy import Spider
from scrapy.extensions.feedexport import ItemFilter


class Even(ItemFilter):
    def accepts(self, item):
        return item["number"] % 2 == 0


def add_region(params, spider):
    return params | {"region": "eu"}


FEED_URI_PARAMS = add_region
FEEDS = {
    "out/%(name)s-%(region)s.json": {"format": "json", "indent": 2, "overwrite": True},
    "out/batch-%(batch_id)02d.xml": {"format": "xml", "batch_item_count": 2},
    "out/even.csv": {"format": "csv", "item_filter": Even, "fields": {"title": "Title"}},
    "out/latin.csv": {"format": "csv", "encoding": "latin-1"},
    "out/packed.jl.gz": {
        "format": "jsonlines",
        "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"],
        "gzip_mtime": 0,
    },
}


class Feeds(Spider):
    name = "it"
    start_urls = ["http://site.test/chain?n=0"]

    def parse(self, response):
        yield {"number": (number := response.meta["depth"]), "title": f"Café {number}"}
        if number < 4:
            yield from response.follow_all(css="a")
