"""Spiders with download handlers and engines of their own, which reveal all that they can see."""

import base64
import json
import ssl
import urllib.request
from urllib.parse import urlsplit

from scrapy import Request, Spider, signals
from scrapy.core.downloader.handlers._aiohttp import AiohttpDownloadHandler
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.http import TextResponse

REQUEST_SIGNALS = (
    signals.request_reached_downloader,
    signals.headers_received,
    signals.bytes_received,
    signals.response_downloaded,
    signals.request_left_downloader,
)


def fetch_with_urllib(request, proxy):
    """Send all of the request's headers to the site, blocking the reactor meanwhile."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({"http": proxy, "https": proxy}),
        urllib.request.HTTPSHandler(context=ssl._create_unverified_context()),
    )
    headers = dict(request.headers.to_unicode_dict())
    with opener.open(urllib.request.Request(request.url, headers=headers), timeout=30) as reply:
        return TextResponse(request.url, body=reply.read(), request=request.copy())


class Handler(HTTP11DownloadHandler):
    """Fetches each request in the way that the end of its path names."""

    async def download_request(self, request):
        match request.url.rpartition("/")[2]:
            case "urllib":
                return fetch_with_urllib(request, request.meta["proxy"])
            case "aiohttp":
                handler = AiohttpDownloadHandler.from_crawler(self._crawler)
                try:
                    return await handler.download_request(request)
                finally:
                    await handler.close()
            case "copy":
                return await super().download_request(request.copy())
            case "service":
                order = {"headers": dict(request.headers.to_unicode_dict()), "meta": request.meta}
                body = json.dumps(order, default=repr)
                call = Request(self._crawler.spider.service, method="POST", body=body)
                return (await super().download_request(call)).replace(url=request.url)
        return await super().download_request(request)


class HandlerAddon:
    def update_settings(self, settings):
        settings["DOWNLOAD_HANDLERS"].update({"http": Handler, "https": Handler})


class Engine:
    """Uses the proxy as the documentation of custom engines says."""

    name = "own"

    async def fetch(self, request):
        proxy = urlsplit(request.meta["proxy"])
        assert proxy.password is None
        login = request.headers.pop("Proxy-Authorization")[0].removeprefix(b"Basic ")
        login = base64.b64decode(login).decode()
        return fetch_with_urllib(request, f"http://{login}@{proxy.netloc}")


class Revealing(Spider):
    """Fetches the comma-separated URLs, and logs and yields each request's headers and meta."""

    custom_settings = {"CRAWL_ENGINES": {Engine: 50}}

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        settings.set("ADDONS", settings.getdict("ADDONS") | {HandlerAddon: 500}, 100)

    async def start(self):
        assert self.settings["DOWNLOAD_HANDLERS"]["http"] is Handler
        for signal in REQUEST_SIGNALS:
            self.crawler.signals.connect(self.reveal, signal)
        for url in self.urls.split(","):
            yield Request(url, meta={"crawl_engine": "own"} if url.endswith("/engine") else {})

    def reveal(self, request):
        self.logger.info("Saw %s", seen := repr((request.headers, request.meta)))
        return seen

    def parse(self, response):
        yield {"url": response.url, "seen": self.reveal(response.request)}
