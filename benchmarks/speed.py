"""Pages per CPU second, for following every link and keeping each page's URL and title.

    python -m benchmarks.speed [ROUNDS]

The platform's figure includes the scheduler with SQLite, the node and Redis. Each other crawler
spends about a second importing its libraries, which the node's fork server has done beforehand.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urldefrag

from benchmarks.measuring import PEERS, cpu_seconds, met_or_missed, platform, wait_for_success
from benchmarks.sites import Shop, StaticSite
from deploy.install import PROGRAMS
from tests.support.cluster import BIN, clean_environment
from tests.support.servers import Redis

CRAWLEE = Path(sys.prefix, "crawlee/bin/python")
OURS, UNCHANGED, SCRAPY = "crawlplatform's site", "CrawlSpider, deployed", "CrawlSpider"
ON_REDIS, PARSEL, AIOHTTP = "CrawlSpider on scrapy-redis", "Crawlee's ParselCrawler", "aiohttp loop"
TARGETS = {SCRAPY: 7, ON_REDIS: 7, PARSEL: 3.5}
MAX_OVERHEAD = 1.1


def on_platform(project, spider, url):
    with platform() as cluster:
        cluster.api.limit("*", rate="10000/s", concurrency=32)
        before = cpu_seconds(*cluster.servers)
        job_id = cluster.api.submit(spider, project=project, args={"url": url})
        [attempt] = wait_for_success(cluster.api, job_id)["attempts"]
        # The attempt is no longer in the node's tree, nor counted as a child of anything in it.
        spent = cpu_seconds(*cluster.servers) - before + attempt["cpu_seconds"]
        return cluster.api.items(job_id), spent


def standalone(command, url):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "items.jsonl")
        words = [str(word).format(url=url, out=out) for word in command]
        with Path(folder, "log").open("w+") as log:
            process = subprocess.Popen(words, cwd=PEERS, env=clean_environment(), stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, Path(log.name).read_text()[-3000:]
        return list(map(json.loads, out.read_text().splitlines())), usage.ru_utime + usage.ru_stime


def scrapy(url, **settings):
    options = [f"-s{name}={value}" for name, value in settings.items()]
    return standalone([BIN / "scrapy", "crawl", "links", "-aurl={url}", "-O{out}", *options], url)


def scrapy_on_redis(url):
    with Redis() as redis:
        items, spent = scrapy(
            url,
            SCHEDULER="scrapy_redis.scheduler.Scheduler",
            DUPEFILTER_CLASS="scrapy_redis.dupefilter.RFPDupeFilter",
            REDIS_URL=redis.url,
        )
        return items, spent + cpu_seconds(redis.process.pid)


CRAWLERS = {
    OURS: partial(on_platform, "crawlplatform", "site"),
    SCRAPY: scrapy,
    ON_REDIS: scrapy_on_redis,
    PARSEL: partial(standalone, [CRAWLEE, "with_crawlee.py", "{url}", "{out}"]),
    AIOHTTP: partial(standalone, [sys.executable, "with_aiohttp.py", "{url}", "{out}"]),
    UNCHANGED: partial(on_platform, "peer", "links"),
}


def pages_in(items):
    found = (each for each in items if each["title"] and each.get("status", 200) == 200)
    return {(urldefrag(each["url"]).url, " ".join(each["title"].split())) for each in found}


def compare(title, url, rounds):
    """Run the crawlers in turn, so that a slow period on the machine affects them all alike."""
    expected, seconds = None, {name: [] for name in CRAWLERS}
    for _ in range(rounds):
        for name, crawl in CRAWLERS.items():
            items, spent = crawl(url)
            expected = expected or pages_in(items)
            diff = sorted(pages_in(items) ^ expected)
            assert not diff, f"{name} and {OURS} differ in {len(diff)} pages, such as {diff[:3]}"
            assert name != OURS or len(items) == len({each["url"] for each in items}), (
                "a doubled page"
            )
            seconds[name].append(spent)
    rates = {name: len(expected) / median(each) for name, each in seconds.items()}
    print(f"\n{title}: {len(expected):,} pages, the same for all; the median of {rounds}")
    for name, rate in rates.items():
        print(
            f"  {name:<30}{rate:7.0f} pages per CPU second  {_comparison(name, rates)}", flush=True
        )


def _comparison(name, rates):
    ratio = rates[OURS] / rates[name]
    if name in TARGETS:
        target = TARGETS[name]
        return f"we do {ratio:.1f} times that; {target} is {met_or_missed(ratio >= target)}"
    if name == UNCHANGED:
        cost = rates[SCRAPY] / rates[name]
        return (
            f"{cost:.2f} times its own CPU; {MAX_OVERHEAD} is {met_or_missed(cost <= MAX_OVERHEAD)}"
        )
    return f"we do {ratio:.0%} of that" if name == AIOHTTP else ""


def main(rounds=3):
    with Shop(3000) as shop:
        compare("The shop", shop.url, rounds)
    if folder := PROGRAMS["python-docs"].find():
        with StaticSite(folder) as docs:
            compare("Python's documentation", docs.url, rounds)
    else:
        print("\nPython's documentation is left out, since Debian's python3.11-doc is missing.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
