import pytest

from tests.support.runtime import run_spider

SPIDER = """
import scrapy
from crawlplatform.engines.browser import chromium

chromium.MAX_PAGES = 2

class Chain(scrapy.Spider):
    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {"browsers": self.crawler.stats.get_value("playwright/browser_count")}
        yield from response.follow_all(css="a")
"""


@pytest.mark.servers
@pytest.mark.long
def test_the_browser_is_replaced_after_its_share_of_pages(site, tmp_path):
    (path := tmp_path / "chain.py").write_text(SPIDER)
    settings = {"CRAWL_ENGINE": "browser", "RETRY_ENABLED": False}

    items = run_spider(path, "Chain", tmp_path, args={"url": site.chain(3)}, settings=settings)

    assert [each["browsers"] for each in items] == [1, 1, 2]
