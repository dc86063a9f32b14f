from scrapy import Request, Spider
from scrapy_playwright.page import PageMethod

DOWNLOAD_HANDLERS = {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"}


class Rendered(Spider):
    name = "it"

    @classmethod
    def update_settings(cls, settings):
        settings["PLAYWRIGHT_LAUNCH_OPTIONS"] = {"executable_path": settings["CHROMIUM"]}

    async def start(self):
        meta = {"playwright": True, "playwright_include_page": True}
        meta["playwright_page_methods"] = [PageMethod("wait_for_selector", "h1")]
        yield Request("http://site.test/empty-app", meta=meta)

    async def parse(self, response):
        page = response.meta["playwright_page"]
        await page.click("a")
        await page.wait_for_url("**/book/1")
        yield {"title": response.css("h1::text").get(), "clicked": await page.inner_text("h1")}
        await page.close()
