"""Spiders that read secrets. One puts its secret in the log, on stdout, in a URL and an error."""

import os
from urllib.parse import quote

import scrapy


class LeaksSecret(scrapy.Spider):
    name = "leaks_secret"

    async def start(self):
        secret = os.environ["PIN"]
        self.logger.warning("logged %r", secret.encode())
        os.write(1, f"written {secret}".encode())
        yield {"others": "OTHER" in os.environ}
        yield scrapy.Request(f"{self.url}/at-{quote(secret)}", cb_kwargs={"secret": secret})

    def parse(self, response, secret):
        raise ValueError(f"raised {secret}")


class ReadsVariables(scrapy.Spider):
    name = "reads_variables"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {name: len(os.environ[name]) for name in self.names.split(",")}
