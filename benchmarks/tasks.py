"""Bulk jobs and POST /crawl, on PostgreSQL: python -m benchmarks.tasks"""

import os
import random
import signal
import statistics
import tempfile
import time
from contextlib import closing, redirect_stdout, suppress
from io import StringIO
from pathlib import Path

import psutil

from scheduler.local.eggs import built_in_egg
from tests.support.cluster import Cluster
from tests.support.servers import PostgreSQL, Redis
from tests.support.sites import Site, page

TASKS = 20_000
KILL_EVERY = 2500  # tasks
CRAWLS = 100


def warm_crawl(cluster, site):
    def seconds():
        began = time.monotonic()
        crawl_id = cluster.api.call("POST", "/crawl", {"url": f"{site.url}/detail"})["id"]
        while not cluster.api.get(f"/status/{crawl_id}")["result"]:
            time.sleep(0.01)
        return time.monotonic() - began

    seconds()
    times = sorted(time.sleep(random.uniform(0, 0.3)) or seconds() * 1000 for _ in range(CRAWLS))
    median = statistics.median(times)
    return f"A warm POST /crawl: median {median:.0f} ms, 95th percentile {times[94]:.0f} ms"


def killed_bulk_job(cluster, site):
    api, keys = cluster.api, [f"{number:06}" for number in range(TASKS)]
    listed = [*keys[: TASKS // 2], "poison", *keys[TASKS // 2 :]]
    api.send("PUT", "/api/lists/ids", body="\n".join(listed).encode())
    began = time.monotonic()
    job_id = api.submit("lookup", args={"url": site.url}, tasks="ids", workers=8)
    for done in range(KILL_EVERY, TASKS, KILL_EVERY):
        job = api.wait(job_id, lambda job, done=done: job["items"] >= done, seconds=600)
        alive = [
            each["pid"] for each in job["attempts"] if each["state"] == "running" and each["pid"]
        ]
        with suppress(ProcessLookupError):
            os.kill(random.choice(alive), signal.SIGKILL)
    job = api.wait(job_id, seconds=600)
    seconds, crashes = (
        time.monotonic() - began,
        sum(each["reason"] == "crashed" for each in job["attempts"]),
    )
    assert api.titles(job_id) == keys, job["message"]
    assert job["tasks"]["failed"] == 1
    return f"{TASKS:,} tasks, 8 attempts, {crashes} crashes: {seconds:.0f} s, each item once"


def large_task_lists(cluster):
    scheduler, found = psutil.Process(cluster.schedulers[0].process.pid), []
    for count in (100_000, 1_000_000):
        file = cluster.folder / "ids.csv"
        with file.open("w") as rows:
            rows.write("id,town\n")
            rows.writelines(f"{number:09},Town {number % 50}\n" for number in range(count))
        began, peak = time.monotonic(), [0, 0]
        arguments = ["run", "lookup", "-p", "testbed", "--label", "nowhere", "--tasks", file]
        client = psutil.Popen([Path(cluster.schedulers[0].command[0]), *arguments], env=cluster.env)
        while client.poll() is None:
            with suppress(psutil.Error):
                peak = list(
                    map(max, peak, (each.memory_info().rss for each in (scheduler, client)))
                )
            time.sleep(0.1)
        assert client.returncode == 0
        found.append(
            f"Submitting {count:,}: {time.monotonic() - began:.0f} s, with at most "
            f"{peak[0] >> 20} MB in the scheduler and {peak[1] >> 20} MB in crawlctl"
        )
    return found


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        PostgreSQL() as database,
        Redis() as redis,
        closing(Site()) as site,
    ):
        site.pages = {"/shared": page("shared"), "/detail": page("detail")}
        env = {"CRAWL_DATABASE_URL": database.new_database(), "CRAWL_REDIS_URL": redis.url}
        with (
            redirect_stdout(StringIO()),
            Cluster(Path(folder), CRAWL_ALLOW_NETWORKS="127.0.0.1", **env) as cluster,
        ):
            cluster.add_node("a", slots=9)
            cluster.api.deploy("testbed")
            cluster.api.deploy("crawlplatform", built_in_egg())
            results = [
                warm_crawl(cluster, site),
                killed_bulk_job(cluster, site),
                *large_task_lists(cluster),
            ]
    print(*results, sep="\n")


if __name__ == "__main__":
    main()
