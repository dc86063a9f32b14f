from scrapy.exceptions import DropItem


class Branding:
    def update_settings(self, settings):
        settings.set("USER_AGENT", "bookshop-bot", "addon")


class Signature:
    def process_request(self, request):
        request.headers["X-Signature"] = "bookshop"


class Shouting:
    def process_item(self, item):
        if item["title"] == "Index":
            raise DropItem("not a book")
        return {**item, "title": item["title"].upper()}
