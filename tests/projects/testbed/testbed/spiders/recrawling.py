"""Ordinary spiders, for incremental jobs."""

from hashlib import sha256

from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule


class Chapters(CrawlSpider):
    name = "chapters"
    rules = [Rule(LinkExtractor(allow=r"/tutorial/.*html$"), "parse_page", follow=True)]

    def __init__(self, url, **arguments):
        super().__init__(start_urls=[url], **arguments)

    def parse_page(self, response):
        yield {
            "url": response.url,
            "status": response.status,
            "type": response.headers["Content-Type"].decode(),
            "title": response.css("title::text").get(),
            "digest": sha256(response.text.encode()).hexdigest(),
        }


class Signer:
    def process_response(self, request, response):
        return response.replace(body=response.body.replace(b"</title>", b"!</title>"))


class SignedChapters(Chapters):
    name = "signed_chapters"
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {Signer: 500}}
