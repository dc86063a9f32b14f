import copy
import json

from scrapy import Request, Spider


class Carries(Spider):
    """Collects an item's fields in the meta, which it copies and serialises."""

    name = "it"

    async def start(self):
        yield Request("http://site.test/book/1", meta={"titles": []})

    def parse(self, response):
        meta = copy.deepcopy(response.meta)
        meta["titles"].append(response.css("h1::text").get())
        if len(meta["titles"]) < 3:
            yield Request(f"http://site.test/book/{len(meta['titles']) + 1}", meta=meta)
        else:
            yield json.loads(json.dumps(meta)) | {"download_latency": None, "_crawl_trust": None}
