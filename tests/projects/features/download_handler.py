from scrapy import Spider
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.http import TextResponse

DOWNLOAD_HANDLERS = {"http": f"{__name__}.Flagging", "vault": f"{__name__}.Vault"}
ROBOTSTXT_OBEY = False


class Flagging(HTTP11DownloadHandler):
    async def download_request(self, request):
        request.headers["X-Handler"] = "1"
        return (await super().download_request(request)).replace(flags=["own"])


class Vault:
    lazy = True

    async def download_request(self, request):
        return TextResponse(request.url, body=b"from the vault")

    async def close(self):
        pass


class Pages(Spider):
    name = "it"
    start_urls = ["http://site.test/echo", "vault://shelf/1"]

    def parse(self, response):
        yield {"text": response.text, "flags": response.flags}
