"""Scrapy settings of the built-in project."""

BOT_NAME = "crawlplatform"
USER_AGENT = "crawlplatform/0.1 (self-hosted crawler)"
SPIDER_MODULES = ["crawlplatform.spiders"]
NEWSPIDER_MODULE = "crawlplatform.spiders"
ADDONS = {"crawlplatform.Addon": 0}

ROBOTSTXT_OBEY = True
CONCURRENT_REQUESTS_PER_DOMAIN = 2
DOWNLOAD_DELAY = 1
DOWNLOAD_DELAY_JITTER = 0  # with jitter, the delay is an average and not a minimum

DOWNLOAD_TIMEOUT = 60
DOWNLOAD_MAXSIZE = 64 * 1024 * 1024
DOWNLOAD_VERIFY_CERTIFICATES = True
DOWNLOAD_HANDLERS = dict.fromkeys(["data", "file", "ftp", "s3"])  # off: these spiders crawl the web

FEED_EXPORT_ENCODING = "utf-8"
LOG_LEVEL = "INFO"
