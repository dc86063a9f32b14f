"""The generic spider ``site``."""

from crawlplatform.spiders.site.spider import SiteSpider

__all__ = ["SiteSpider"]
