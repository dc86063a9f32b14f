"""Redis's memory per queued URL, and an attempt's memory over a long crawl.

python -m benchmarks.memory [URLS] [PAGES]
"""

import random
import sys
import time
from contextlib import suppress
from itertools import islice

import psutil
from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.request import RequestFingerprinter
from scrapy_redis.scheduler import Scheduler

from benchmarks.generated_sites import GeneratedSites
from benchmarks.measuring import MB, met_or_missed, platform
from benchmarks.sites import WORDS
from crawlplatform.cluster.connection import Connection
from crawlplatform.cluster.frontier import Frontier, FrontierExchange
from crawlplatform.context import context_of
from crawlplatform.spiders.site import SiteSpider
from crawlplatform.spiders.site.crawl import SiteCrawl
from crawlplatform.workers.frontier.codec import entry_for
from tests.support.servers import Redis

HOME = "https://www.example-shop.com"
MAX_GROWTH = 1.15


def requests(crawler, count):
    """Yield requests like those of the `site` spider after they have passed the middlewares."""
    rng, crawl = random.Random(1), SiteCrawl(crawler.spider, None, "example-shop.com")

    def url(number):
        return f"{HOME}/products/{'-'.join(rng.sample(WORDS, 3))}-{number}.html"

    for number in range(count):
        [request] = crawl.request_page(url(number), 3, {})
        request.headers["Referer"], request.meta["depth"] = url(number // 40), 3
        context_of(crawler).guard.trusts(request)
        yield request


def bytes_per_url(count, fill):
    settings = {"CRAWL_HAS_WORKER": True, "CRAWL_MAX_PAGES": 0, "TWISTED_REACTOR_ENABLED": False}
    with Redis() as redis:
        crawler = Crawler(SiteSpider, settings | {"REDIS_URL": redis.url})
        crawler.spider = SiteSpider.from_crawler(crawler, url=HOME, max_pages=str(10 * count))
        crawler.stats = MemoryStatsCollector(crawler)
        crawler.request_fingerprinter = RequestFingerprinter()
        connection = Connection(redis.url)
        connection.redis.config_set("appendonly", "no")  # its buffer would count as used memory
        before = connection.info()["used_memory"]
        fill(connection, crawler, requests(crawler, count))
        return (connection.info()["used_memory"] - before) / count


def fill_ours(connection, crawler, requests):
    frontier = Frontier(connection, "0123456789abcdef", 1)
    frontier.create()
    while batch := [entry_for(each, None, context_of(crawler)) for each in islice(requests, 2000)]:
        assert frontier.exchange(FrontierExchange(add=batch))


def fill_theirs(connection, crawler, requests):
    scheduler = Scheduler(connection.redis)
    scheduler.open(crawler.spider)
    for request in requests:
        assert scheduler.enqueue_request(request)


def attempt_memory(pages):
    """Return the attempt's RSS by pages done. PSS would vary with what other processes share."""
    with GeneratedSites(pages, 0) as web, platform() as cluster:
        api, samples = cluster.api, {}
        api.limit("*", rate="10000/s", concurrency=32)
        args = {"url": f"http://127.0.0.1:{web.port}/", "max_pages": pages}
        job_id = api.submit("site", project="crawlplatform", args=args)
        process = psutil.Process(api.running(job_id)["pid"])
        while not (job := api.job(job_id))["finished_at"]:
            with suppress(psutil.Error):
                samples[job["items"]] = process.memory_info().rss
            time.sleep(1)
    assert (job["items"], len(job["attempts"])) == (pages, 1), job
    return samples


def main(urls=1_000_000, pages=100_000):
    ours, theirs = bytes_per_url(urls, fill_ours), bytes_per_url(urls // 20, fill_theirs)
    print(f"\nThe frontier, with {urls:,} URLs queued")
    print(
        f"  {ours:.0f} B of Redis each, against {theirs:.0f} on scrapy-redis; "
        f"250 is {met_or_missed(ours < 250)}"
    )
    samples = attempt_memory(pages)
    fifths = [
        max(used for done, used in samples.items() if done <= pages * number / 5)
        for number in range(1, 6)
    ]
    peaks = ", ".join(f"{each / MB:.0f}" for each in fifths)
    is_flat = fifths[-1] <= MAX_GROWTH * fifths[0]
    print(
        f"  An attempt's peak RSS after each fifth of {pages:,} pages: {peaks} MiB; "
        f"flat is {met_or_missed(is_flat)}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
