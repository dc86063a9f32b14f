SPIDER_MODULES = ["winery.spiders"]
ITEM_PIPELINES = {"winery.components.Ledger": 100}
EXTENSIONS = {"winery.components.Notifier": 100}
