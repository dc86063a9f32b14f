"""The browser's memory over a long crawl, and how long hanging pages delay good ones.

python -m benchmarks.browser [PAGES]
"""

import random
import sys
import time
from contextlib import ExitStack, closing, suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import psutil

from benchmarks.generated_sites import GeneratedSites
from benchmarks.measuring import MB, met_or_missed, platform, pss, tree
from benchmarks.sites import StaticSite
from deploy.install import PROGRAMS
from tests.support.hanging_pages import FAILING, HangingSite

LOOPBACK = {"CRAWL_ALLOW_NETWORKS": "127.0.0.0/8"}
MAX_GROWTH = 1.15
GOOD_PAGES = 12


def measure_memory(title, urls):
    """Print the PSS of an attempt's whole process tree in each fifth of its pages."""
    with platform(**LOOPBACK) as cluster:
        api, fifths = cluster.api, [[] for _ in range(5)]
        job_id = api.submit("page", project="crawlplatform", engine="browser", tasks=urls)
        pid = api.running(job_id, items=1)["pid"]
        while (job := api.job(job_id))["tasks"]["succeeded"] < len(urls) and not job["finished_at"]:
            with suppress(psutil.Error):
                fifths[5 * job["tasks"]["succeeded"] // len(urls)].append(pss(tree(pid)) / MB)
            time.sleep(2)
        job = api.wait(job_id)
        log = api.log(job_id)
    assert len(job["attempts"]) == 1, (job["message"], log[-3000:])
    medians = [median(each) for each in fifths]
    print(f"\n{len(urls):,} pages in the browser: {title}. {job['message']}")
    print(f"  Median PSS in each fifth: {', '.join(f'{each:.0f}' for each in medians)} MiB")
    print(f"  Peak PSS in each fifth: {', '.join(f'{max(each):.0f}' for each in fifths)} MiB")
    print(f"  {job['attempts'][0]['cpu_seconds'] / len(urls):.2f} CPU s a page")
    print(f"  flat is {met_or_missed(medians[-1] <= MAX_GROWTH * medians[0])}")


def many_sites(pages):
    with GeneratedSites(20, 0) as web:
        hosts = (f"127.1.{number // 250}.{number % 250 + 1}" for number in range(pages))
        measure_memory("each on a site of its own", [f"http://{at}:{web.port}/" for at in hosts])


def python_docs(pages):
    if not (folder := PROGRAMS["python-docs"].find()):
        print("\nPython's documentation is left out, since Debian's python3.11-doc is missing.")
        return
    paths = sorted(each.relative_to(folder) for each in Path(folder).rglob("*.html"))
    random.Random(1).shuffle(paths)
    with StaticSite(folder) as site:
        # Each fifth has the same pages, since a few of them are a hundred times the usual size.
        numbered = enumerate(islice(cycle(paths[: pages // 5]), pages))
        urls = [f"http://127.0.0.1:{site.port}/{path}?{number}" for number, path in numbered]
        measure_memory("Python's documentation, on one site", urls)


def delay_by_hanging_pages():
    """Send every failing page to /crawl, each on its own site, and then good pages one by one."""
    with platform(**LOOPBACK) as cluster, ExitStack() as stack:
        hosts = [f"127.0.1.{number + 1}" for number in range(len(FAILING) + 1)]
        good, *bad = [stack.enter_context(closing(HangingSite(host))) for host in hosts]

        def submit(url):
            return cluster.api.call("POST", "/crawl", {"url": url, "engine": "browser"})["id"]

        def seconds_for_good_page():
            began, crawl_id = time.monotonic(), submit(f"{good.url}/good")
            while (state := cluster.api.get(f"/status/{crawl_id}")["state"]) != "succeeded":
                assert state != "failed"
                time.sleep(0.1)
            return time.monotonic() - began

        seconds_for_good_page()  # it starts the worker and its browser
        alone = [seconds_for_good_page() for _ in range(GOOD_PAGES)]
        for site, name in zip(bad, FAILING, strict=True):
            submit(f"{site.url}/{name}")
        beside = [seconds_for_good_page() for _ in range(GOOD_PAGES)]
    print("\nThe time that /crawl takes for a good page in the browser")
    for title, times in (("Alone", alone), (f"After {len(FAILING)} hanging pages", beside)):
        print(f"  {title}: median {median(times):.1f} s, longest {max(times):.1f} s")


def main(pages=1000):
    many_sites(pages)
    python_docs(pages)
    delay_by_hanging_pages()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
