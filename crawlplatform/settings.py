"""Scrapy settings of the built-in project."""

from importlib.util import find_spec

BOT_NAME = "crawlplatform"
SPIDER_MODULES = ["crawlplatform.spiders"]
NEWSPIDER_MODULE = "crawlplatform.spiders"
ADDONS = {"crawlplatform.Addon": 0}

# The add-on obeys robots.txt and keeps to each domain's limit.
CONCURRENT_REQUESTS = 32
# Scrapy starts this many asyncio tasks for each response, and this project has no pipeline.
CONCURRENT_ITEMS = 1
CRAWL_ENGINE = "auto"
WARN_ON_GENERATOR_RETURN_VALUE = False  # it parses each callback's source again for each request

DOWNLOAD_TIMEOUT = 60
DOWNLOAD_MAXSIZE = 64 * 1024 * 1024
DOWNLOAD_VERIFY_CERTIFICATES = True
CRAWL_READ_LIKE_BROWSER = True
DOWNLOAD_HANDLERS = dict.fromkeys(["data", "file", "ftp", "s3"])  # off: these spiders crawl the web

FEED_EXPORT_ENCODING = "utf-8"
LOG_LEVEL = "INFO"
LOG_FORMATTER = "crawlplatform.lean_components.QuietLogFormatter"
STATS_CLASS = "crawlplatform.lean_components.PlainStatsCollector"
ASYNCIO_EVENT_LOOP = "uvloop.Loop" if find_spec("uvloop") else None  # Windows has none
