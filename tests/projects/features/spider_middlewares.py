from scrapy import Request, Spider

SPIDER_MIDDLEWARES = {f"{__name__}.Stamp": 543}


class Stamp:
    async def process_start(self, start):
        yield {"from": "process_start"}
        async for request in start:
            yield request.replace(headers={"X-Start": "1"})

    def process_spider_input(self, response):
        if response.url.endswith("/2"):
            raise ValueError("refused")

    async def process_spider_output(self, response, result):
        async for output in result:
            yield output if isinstance(output, Request) else output | {"url": response.url}

    def process_spider_exception(self, response, exception):
        return [{"caught": repr(exception)}]


class Books(Spider):
    name = "it"
    start_urls = [f"http://site.test/book/{number}" for number in range(1, 4)]

    def parse(self, response):
        yield {"title": response.css("h1::text").get()}
        if response.url.endswith("/3"):
            raise KeyError("price")
