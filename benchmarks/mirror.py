"""Compares the pages that ``site`` finds with those that ``wget --mirror`` finds.

    python -m benchmarks.mirror FOLDER...

Each folder is served by nginx, and both start from its index.html. A page is a URL that answers 200
and ends in .html or a slash.
"""

import re
import subprocess
import sys
import tempfile
from urllib.parse import unquote, urlsplit

from benchmarks.measuring import platform, wait_for_success
from benchmarks.sites import StaticSite

MAX_LISTED = 20


def pages_among(urls):
    return {unquote(url) for url in urls if urlsplit(url).path.endswith((".html", "/"))}


def with_wget(url):
    with tempfile.TemporaryDirectory() as folder:
        command = ["wget", "--mirror", "--no-verbose", "--no-proxy", url]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
    return pages_among(re.findall(r" URL:(\S+) ", log))


def main(*folders):
    with platform() as cluster:
        cluster.api.limit("*", rate="10000/s", concurrency=32)
        for folder in folders:
            with StaticSite(folder) as site:
                theirs = with_wget(site.url)
                job_id = cluster.api.submit("site", project="crawlplatform", args={"url": site.url})
                job = wait_for_success(cluster.api, job_id)
            items = cluster.api.items(job_id)
            ours = pages_among(item["url"] for item in items if item["status"] == 200)
            print(f"{folder}: site {len(ours):,}, wget {len(theirs):,}. {job['message']}")
            for name, only in (("site", ours - theirs), ("wget", theirs - ours)):
                for url in sorted(only)[:MAX_LISTED]:
                    print(f"  only {name}: {url}")


if __name__ == "__main__":
    main(*sys.argv[1:])
