"""Runs the crawl runtime without a cluster: in this process, or under ``scrapy runspider``."""

import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.request import RequestFingerprinter

from crawlplatform.addon import DEFAULTS
from crawlplatform.cluster.backend import open_backend
from crawlplatform.context import CrawlContext
from crawlplatform.rules.config import CrawlConfig
from crawlplatform.rules.domain_rules import Rule, Rules
from tests.support.cluster import clean_environment


def make_context(*, redis_url=None, rule=None, proxies=(), **settings):
    """A context whose engine is a stand-in that sends nothing. ``rule`` is for every domain."""
    crawler = Crawler(Spider, DEFAULTS | settings)
    crawler.spider, crawler.stats = Spider("test"), MemoryStatsCollector(crawler)
    crawler.request_fingerprinter = RequestFingerprinter(crawler)
    crawler.engine = SimpleNamespace(
        running=True,
        _slot=SimpleNamespace(
            closing=None, inprogress=set(), nextcall=SimpleNamespace(schedule=lambda: None)
        ),
        downloader=SimpleNamespace(
            total_concurrency=crawler.settings.getint("CONCURRENT_REQUESTS")
        ),
    )
    rule = Rule(**{"rate": "100000/s", "concurrency": 100, **(rule or {})})
    rules = Rules(domains={"*": rule}, proxies=list(proxies))
    return CrawlContext(crawler, CrawlConfig("job", "bot", rules), open_backend(redis_url))


def start_closing(context):
    context.crawler.engine._slot.closing = object()


def run(coroutine):
    """Run a coroutine. The time limit turns a deadlock into a failure."""
    return asyncio.run(asyncio.wait_for(coroutine, 60))


async def settle():
    """Let every task run until it waits for a timer or for another task."""
    for _ in range(20):
        await asyncio.sleep(0)


def run_spider(path, name, folder, *, args=(), settings=(), addon=True, **env):
    """Run the spider class ``name`` of a file with plain Scrapy, and return its items."""
    (folder / "spider.py").write_text(
        f"import runpy\nclass It(runpy.run_path({str(path)!r})[{name!r}]):\n    name = 'it'\n"
    )
    settings = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False, **dict(settings)}
    if addon:
        settings["ADDONS"] = {"crawlplatform.Addon": 0}
    command = [sys.executable, "-m", "scrapy", "runspider", "spider.py", "-O", "items.json"]
    for key, value in settings.items():
        command += ["-s", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    for key, value in dict(args).items():
        command += ["-a", f"{key}={value}"]
    done = subprocess.run(
        command,
        cwd=folder,
        env=clean_environment(**env),
        capture_output=True,
        text=True,
        timeout=90,
    )
    sys.stderr.write(done.stderr)  # pytest shows it if the test fails
    assert done.returncode == 0
    return json.loads((folder / "items.json").read_text())
