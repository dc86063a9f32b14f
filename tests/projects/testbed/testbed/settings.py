"""A project with a spider for each thing that can go wrong."""

SPIDER_MODULES = ["testbed.spiders"]
LOG_LEVEL = "INFO"
RETRY_TIMES = 1
CRAWL_ROBOTS_PATIENCE = 0
