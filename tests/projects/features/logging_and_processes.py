import logging
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scrapy import Spider
from scrapy.logformatter import LogFormatter
from scrapy.utils.project import data_path, get_project_settings

LOG_FORMATTER = f"{__name__}.Terse"
LOG_STDOUT = True
BOT_NAME = "shop"


class Terse(LogFormatter):
    def scraped(self, item, response, spider):
        return {"level": logging.WARNING, "msg": "One more item", "args": {}}


class Busy(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        handler = logging.FileHandler("own.log")
        handler.setLevel(logging.WARNING)
        logging.getLogger().addHandler(handler)
        with ProcessPoolExecutor(1) as pool:
            lengths = list(pool.map(len, ["a", "bc"]))
        yield {
            "lengths": lengths,
            "child": subprocess.check_output([sys.executable, "-c", "print(1)"], text=True),
            "bot": get_project_settings()["BOT_NAME"],
            "data": Path(data_path("own", createdir=True)).resolve().parts[-2:],
        }
