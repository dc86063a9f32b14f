"""A broad crawl on PostgreSQL: ten pages from each of many domains, at the default limit.

    python -m benchmarks.broad [DOMAINS]

Each domain is a loopback address that takes 100 ms to answer, so this needs Linux.
"""

import sys
import time
from ipaddress import ip_address

from benchmarks.generated_sites import GeneratedSites
from benchmarks.measuring import MB, cpu_seconds, met_or_missed, platform, wait_for_success

PAGES = 10
SPEC = {"project": "crawlplatform", "tasks": "domains", "workers": 2, "batch_size": 400}


def main(domains=25_000):
    allowed = {"CRAWL_ALLOW_NETWORKS": "127.0.0.0/8"}
    with GeneratedSites(PAGES, 0.1) as web, platform(postgresql=True, **allowed) as cluster:
        api, first = cluster.api, ip_address("127.1.0.1")
        api.call("DELETE", "/api/domains/*")
        urls = "".join(f"http://{first + number}:{web.port}/\n" for number in range(domains))
        before, began = cpu_seconds(*cluster.servers), time.monotonic()
        api.send("PUT", "/api/lists/domains", body=urls.encode(), content_type="text/plain")
        job = wait_for_success(api, api.submit("site", **SPEC))
        hours = (time.monotonic() - began) / 3600
        spent = cpu_seconds(*cluster.servers) - before
    assert (job["items"], job["complete"]) == (domains * PAGES, True), job["message"]
    spent += sum(each["cpu_seconds"] for each in job["attempts"])
    peak = max(each["peak_memory"] for each in job["attempts"])
    urls_per_hour, domains_per_hour = job["items"] / hours, domains / hours
    print(f"""
A broad crawl of {domains:,} domains, in {hours * 3600:.0f} s on {spent / hours / 3600:.2f} cores
  {urls_per_hour:,.0f} URLs an hour; 1,000,000 is {met_or_missed(urls_per_hour >= 1_000_000)}
  {domains_per_hour:,.0f} domains an hour; 100,000 is {met_or_missed(domains_per_hour >= 100_000)}
  {len(job["attempts"])} attempts, of at most {peak / MB:.0f} MiB""")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
