from scrapy import Spider
from scrapy.exceptions import NotConfigured

ADDONS = {f"{__name__}.Early": 0, f"{__name__}.Off": 1, f"{__name__}.Late": 500}


class Early:
    def update_settings(self, settings):
        settings.set("CONCURRENT_REQUESTS_PER_DOMAIN", 3, "addon")
        settings.set("GREETING", "early", "addon")


class Off:
    def update_settings(self, settings):
        raise NotConfigured


class Late:
    @classmethod
    def update_pre_crawler_settings(cls, settings):
        settings.set("BEFORE_CRAWLER", True, "addon")

    def update_settings(self, settings):
        settings.set("GREETING", "late", "addon")
        settings["DOWNLOADER_MIDDLEWARES"][Sign] = 543
        settings.setdefault_in_component_priority_dict("ITEM_PIPELINES", Mark, 1)


class Sign:
    def process_request(self, request):
        request.headers["X-Signed"] = "1"


class Mark:
    def process_item(self, item):
        return item | {"marked": True}


class Settings(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        names = ("CONCURRENT_REQUESTS_PER_DOMAIN", "GREETING", "BEFORE_CRAWLER")
        yield {name: self.settings[name] for name in names}
