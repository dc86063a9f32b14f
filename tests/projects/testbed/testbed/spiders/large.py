"""A project's own spider that may be given pages that are too costly to parse."""

from scrapy import Request

from crawlplatform import TaskSpider


class Titles(TaskSpider):
    """Each task is a URL. With ``parse_pages=no``, it gives each size and builds no tree."""

    name = "titles"
    parse_pages = "yes"

    def requests_for(self, task):
        yield Request(task.key)

    def parse(self, response):
        if self.parse_pages == "yes":
            yield {"title": response.css("title::text").get()}
        else:
            yield {"size": len(response.body)}
