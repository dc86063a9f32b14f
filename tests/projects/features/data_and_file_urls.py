from pathlib import Path

from scrapy import Request, Spider


class Local(Spider):
    name = "it"

    async def start(self):
        Path("saved.html").write_text("<h1>Saved</h1>")
        yield Request(Path("saved.html").resolve().as_uri())
        yield Request("data:text/html,<h1>Inline</h1>")

    def parse(self, response):
        yield {"title": response.css("h1::text").get()}
