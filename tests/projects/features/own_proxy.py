from scrapy import Spider

DOWNLOADER_MIDDLEWARES = {f"{__name__}.UseProxy": 350}


class UseProxy:
    def process_request(self, request):
        request.meta["proxy"] = "http://other.test".replace("//", "//ann:secret@")


class Proxied(Spider):
    name = "it"
    start_urls = ["http://site.test/redirect?to=/echo"]

    def parse(self, response):
        yield {"url": response.url, "proxy": response.meta["proxy"]}
