from scrapy import Request, Spider


class Statuses(Spider):
    name = "it"
    handle_httpstatus_list = [403, 404]

    async def start(self):
        for code in (204, 304, 401, 403, 404):
            yield Request(f"http://site.test/status?code={code}")
        yield Request("http://site.test/status?code=402", meta={"handle_httpstatus_all": True})
        yield Request("http://site.test/status?code=410", meta={"handle_httpstatus_list": {410}})
        yield Request("http://site.test/captcha")

    def parse(self, response):
        yield {"status": response.status, "body": response.text}
