"""An ordinary Scrapy project, which knows nothing of crawlplatform."""

BOT_NAME = "bookshop"
SPIDER_MODULES = ["bookshop.spiders"]
ADDONS = {"bookshop.components.Branding": 10}
DOWNLOADER_MIDDLEWARES = {"bookshop.components.Signature": 400}
ITEM_PIPELINES = {"bookshop.components.Shouting": 100}
FEEDS = {"feeds/%(name)s-%(_job)s.jsonl": {"format": "jsonlines"}}
