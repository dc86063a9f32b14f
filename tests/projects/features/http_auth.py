from scrapy import Request, Spider

HTTPAUTH_USER = "ann"
HTTPAUTH_PASS = "open sesame"
HTTPAUTH_DOMAIN = "127.0.0.1"


class Auth(Spider):
    name = "it"

    async def start(self):
        yield Request("http://site.test/echo")
        yield Request("http://other.test/echo")
        yield Request("http://site.test/echo?bob", meta={"http_user": "bob", "http_pass": "x"})

    def parse(self, response):
        yield {"url": response.url, "login": response.json()["authorization"]}
