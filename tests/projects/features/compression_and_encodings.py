from scrapy import Spider


class Texts(Spider):
    name = "it"
    start_urls = [
        *(f"http://site.test/packed?as={each}" for each in ("gzip", "deflate", "br")),
        "http://site.test/cp1251",
        "http://site.test/file.pdf",
        "http://site.test/empty-app",
        "http://site.test/echo?q=é ü#fragment",
        "https://site.test/book/1",
    ]

    def parse(self, response):
        text = getattr(response, "text", None)
        kind = [type(response).__name__, getattr(response, "encoding", None), response.flags]
        peer = [str(response.ip_address), response.protocol, response.certificate is not None]
        yield {"url": response.url, "kind": kind, "text": text, "peer": peer}
