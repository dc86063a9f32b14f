from itemloaders.processors import Join, MapCompose, TakeFirst
from scrapy import Field, Item, Spider
from scrapy.loader import ItemLoader


class Book(Item):
    title = Field(input_processor=MapCompose(str.upper))
    price = Field(input_processor=MapCompose(float))
    tags = Field(output_processor=Join(", "))
    missing = Field()


class BookLoader(ItemLoader):
    default_output_processor = TakeFirst()


class Books(Spider):
    name = "it"
    start_urls = ["http://site.test/book/1", "http://site.test/book/2"]

    def parse(self, response):
        loader = BookLoader(Book(), response=response)
        loader.add_css("title", "h1::text")
        loader.add_css("price", ".price::text", re=r"[\d.]+")
        loader.nested_css("ul").add_xpath("tags", "li/text()")
        return loader.load_item()
