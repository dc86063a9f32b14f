"""How much of a domain's rate limit jobs use, and how much one slow domain delays the others.

python -m benchmarks.politeness

It runs only on Linux, because it needs loopback addresses besides 127.0.0.1.
"""

import io
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path

from tests.support.cluster import Api, Cluster
from tests.support.servers import Redis
from tests.support.sites import Site, page
from tests.support.timed_site import TimedSite
from tests.support.waiting import until


def slow_page(seconds: float):
    def reply():
        time.sleep(seconds)
        return page("page")

    return reply


def rate_limit_use(api: Api) -> str:
    """Four jobs on two nodes, 75 pages each, at 10 requests a second."""
    with closing(TimedSite()) as site:
        site.fill(75, slow_page(0.05))
        api.limit("127.0.0.1", rate="10/s", concurrency=4, paused=True)
        args = {"sites": site.url, "count": 75}
        jobs = [api.submit("many", args=args, settings={"USER_AGENT": str(n)}) for n in range(4)]
        until(lambda: all("Spider opened" in api.log(job) for job in jobs))
        api.limit("127.0.0.1", rate="10/s", concurrency=4, paused=False)
        for job in jobs:
            api.wait(job)
    times = site.times()[1:]  # without robots.txt, which all four wait for
    share = (len(times) - 1) / (times[-1] - times[0]) / 10
    middle = Counter(headers["User-Agent"] for _, headers, _ in site.hits[100:200])
    return (
        f"Rate limit used: {share:.1%}. Busiest second: {site.busiest_second()}. "
        f"Each job's share of the middle 100 requests: {sorted(middle.values())}."
    )


def fast_domains_seconds(api: Api, first_address: int, *, with_slow: bool) -> float:
    """Twenty domains of 50 pages at 10/s, after one that allows 1/s and takes 2 s a page."""
    with ExitStack() as stack:
        slow, *fast = (
            stack.enter_context(closing(Site(f"127.0.1.{first_address + n}"))) for n in range(21)
        )
        slow.fill(50, slow_page(2))
        api.limit(slow.server_address[0], rate="1/s")
        for site in fast:
            site.fill(50)
        sites = ",".join(site.url for site in ([slow, *fast] if with_slow else fast))
        job = api.submit("many", args={"sites": sites, "count": 50})
        until(lambda: all(len(site.hits) == 51 for site in fast))
        if with_slow:
            api.call("POST", f"/api/jobs/{job}/cancel")
        api.wait(job)
    return max(site.times()[-1] for site in fast) - min(site.times()[0] for site in fast)


def isolation(api: Api) -> str:
    api.limit("*", rate="10/s", concurrency=2)
    rounds = [
        fast_domains_seconds(api, 1 + 21 * number, with_slow=bool(number % 2))
        for number in range(6)
    ]
    alone, beside = sorted(rounds[::2])[1], sorted(rounds[1::2])[1]
    return (
        f"Twenty fast domains, median of 3: {alone:.2f} s alone, {beside:.2f} s beside a slow one "
        f"({beside / alone - 1:+.1%})."
    )


def main() -> None:
    with Redis() as redis, tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), CRAWL_REDIS_URL=redis.url)
        with redirect_stdout(io.StringIO()), cluster:
            for name in "ab":
                cluster.add_node(name, slots=2)
            cluster.api.deploy("testbed")
            results = [rate_limit_use(cluster.api), isolation(cluster.api)]
    print(*results, sep="\n")


if __name__ == "__main__":
    main()
