from scrapy import FormRequest, Request, Spider
from scrapy.http import JsonRequest


class Forms(Spider):
    name = "it"
    start_urls = ["http://site.test/login"]

    def parse(self, response):
        yield FormRequest.from_response(response, formdata={"user": "zoë"}, callback=self.inside)

    def inside(self, response):
        yield {"after_login": response.text}
        url = "http://site.test/echo"
        yield FormRequest(url, method="GET", formdata={"q": ["a b", "c"]}, callback=self.echo)
        yield JsonRequest(url, data={"page": 1}, callback=self.echo)
        yield JsonRequest(url, data={"page": 2}, callback=self.echo)
        yield Request.from_curl(f"curl -X PUT {url} -H 'X-From: curl' -d a=1", callback=self.echo)
        for method in ("HEAD", "DELETE"):
            yield Request(url, self.echo, method)

    def echo(self, response):
        yield {"method": response.request.method, "echo": response.text}
