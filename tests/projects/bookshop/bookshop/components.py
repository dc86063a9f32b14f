from scrapy.exceptions import DropItem


class UserAgentAddon:
    def update_settings(self, settings):
        settings.set("USER_AGENT", "bookshop-bot", "addon")


class SignatureHeader:
    def process_request(self, request):
        request.headers["X-Signature"] = "bookshop"


class UppercaseTitle:
    def process_item(self, item):
        if item["title"] == "Index":
            raise DropItem("not a book")
        return {**item, "title": item["title"].upper()}
