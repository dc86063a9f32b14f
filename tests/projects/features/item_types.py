from dataclasses import dataclass, field
from decimal import Decimal

import attrs
import pydantic
from scrapy import Field, Item, Spider


@attrs.define
class Author:
    name: str
    born: int | None = None


@dataclass
class Book:
    title: str
    authors: list[Author] = field(default_factory=list)


class Offer(pydantic.BaseModel):
    price: Decimal
    book: Book | None = None

    model_config = {"arbitrary_types_allowed": True}


class Shelf(Item):
    books = Field()
    unset = Field()


class Types(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        book = Book("Émma 📚", [Author("Austen", 1775)])
        yield from (book, book.authors[0], Offer(price="9.50"), Shelf(books=(book, book)))
        yield {"big": 2**70, "small": 1e-9, "set": {"one"}, "none": None, "by_number": {1: True}}
