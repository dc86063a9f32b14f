from datetime import UTC, datetime

from scrapy import Field, Item, Spider

FEED_EXPORT_FIELDS = ["seen", "price"]


class Offer(Item):
    seen = Field()
    price = Field(serializer="{:.2f} EUR".format)
    note = Field()


class Offers(Spider):
    name = "it"

    async def start(self):
        yield Offer(seen=datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC), price=9.5, note="new")
