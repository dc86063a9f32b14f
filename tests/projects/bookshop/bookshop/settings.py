"""An ordinary Scrapy project, which knows nothing of crawlplatform."""

BOT_NAME = "bookshop"
SPIDER_MODULES = ["bookshop.spiders"]
ADDONS = {"bookshop.components.UserAgentAddon": 10}
DOWNLOADER_MIDDLEWARES = {"bookshop.components.SignatureHeader": 400}
ITEM_PIPELINES = {"bookshop.components.UppercaseTitle": 100}
FEEDS = {"feeds/%(name)s-%(_job)s.jsonl": {"format": "jsonlines"}}
