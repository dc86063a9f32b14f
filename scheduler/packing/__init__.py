"""Turns a Scrapy project's folder into an egg, on the machine that runs `crawlctl deploy`."""
