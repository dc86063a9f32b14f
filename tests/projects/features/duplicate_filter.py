from scrapy import Request, Spider
from scrapy.dupefilters import RFPDupeFilter
from scrapy.utils.request import fingerprint

REQUEST_FINGERPRINTER_CLASS = f"{__name__}.ByLanguage"
DUPEFILTER_CLASS = f"{__name__}.SeenBefore"


class ByLanguage:
    def fingerprint(self, request):
        return fingerprint(request, include_headers=["Accept-Language"])


class SeenBefore(RFPDupeFilter):
    def request_seen(self, request):
        return request.url.endswith("/3") or super().request_seen(request)


class Books(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        for language in ("de", "fr", "de"):
            yield Request("http://site.test/echo", self.page, headers={"Accept-Language": language})
        yield Request("http://site.test/book/3", self.page)
        for _ in range(2):
            yield Request("http://site.test/book/1", self.page, dont_filter=True)

    def page(self, response):
        yield {"url": response.url}
