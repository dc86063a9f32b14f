"""Scrapy middlewares. Each is thin, and addon.py gives their order."""
