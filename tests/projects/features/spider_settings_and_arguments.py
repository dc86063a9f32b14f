from scrapy import Request, Spider

LAYER_1 = LAYER_2 = LAYER_3 = LAYER_4 = "project"


class Configured(Spider):
    name = "it"
    custom_settings = {
        "LAYER_2": "custom_settings",
        "LAYER_4": "custom_settings",
        "USER_AGENT": "spider-bot",
        "DOWNLOADER_MIDDLEWARES": {"scrapy.downloadermiddlewares.cookies.CookiesMiddleware": None},
    }

    def __init__(self, category, pages="1"):
        super().__init__()
        self.category, self.pages = category, pages

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        settings.set("LAYER_3", "update_settings", "spider")

    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.settings.set("DEFAULT_REQUEST_HEADERS", {"X-Pages": spider.pages}, "spider")
        return spider

    async def start(self):
        yield Request(f"http://site.test/echo?{self.category}", cookies={"unsent": "1"})

    def parse(self, response):
        layers = [self.settings[f"LAYER_{number}"] for number in range(1, 5)]
        yield {"category": self.category, "pages": self.pages, "layers": layers}
