"""Scrapy schedulers for resumable jobs, which lease their work and acknowledge it when done."""
