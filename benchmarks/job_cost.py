"""The cost and start delay of a one-page job, on the platform and on plain scrapyd.

    python -m benchmarks.job_cost [JOBS]

CPU time includes the job's process, and what the servers use beyond their idle load.
The platform's jobs share one copy of robots.txt, while scrapyd's jobs each fetch it.
Memory is measured on a node that is full of jobs waiting for their page. It is the PSS of the jobs
and their helper processes, such as the fork server, divided by the number of jobs.
"""

import socket
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime
from statistics import mean, median

import psutil
import urllib3

from benchmarks.measuring import MB, cpu_seconds, met_or_missed, peer_egg, percentile, platform, pss
from tests.support.cluster import BIN, clean_environment
from tests.support.servers import Server
from tests.support.sites import Site, page
from tests.support.waiting import until

IDLE_SECONDS = 30  # long enough for every loop to run
AT_ONCE = 8


class Scrapyd(Server):
    account = {}
    env = clean_environment()

    def initialise(self):
        (self.folder / "scrapyd.conf").write_text(
            f"[scrapyd]\nhttp_port = {self.port}\nmax_proc = {AT_ONCE}\n"
        )

    def command(self):
        return [BIN / "scrapyd", "--pidfile="]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()

    def call(self, method, name, **fields):
        url = f"http://127.0.0.1:{self.port}/{name}.json"
        reply = urllib3.request(method, url, fields=fields, timeout=60).json()
        assert reply["status"] == "ok", reply
        return reply


class TimedSite(Site):
    """Records the wall-clock time of each request for /. A request for /hold hangs."""

    def __init__(self):
        super().__init__()
        self.request_times = []
        self.pages["/"] = lambda: self.request_times.append(time.time()) or page("One")
        self.pages["/hold"] = lambda: self.opened.wait() and page("One")

    def wait_until_all_hang(self):
        until(lambda: self.paths().count("/hold") == AT_ONCE)


def memory_per_job(node):
    return pss(psutil.Process(node).children(recursive=True)) / AT_ONCE


def idle_share(pids):
    before = cpu_seconds(*pids)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(*pids) - before) / IDLE_SECONDS


def on_scrapyd(count):
    with Scrapyd() as scrapyd, closing(TimedSite()) as site:
        pid = scrapyd.process.pid
        scrapyd.call("POST", "addversion", project="peer", version="1", egg=("e", peer_egg()))

        def run(path):
            scrapyd.call("POST", "schedule", project="peer", spider="one", url=site.url + path)

        def wait_for_end(pages):
            until(lambda: len(site.request_times) == pages and not psutil.Process(pid).children())

        for _ in range(AT_ONCE):
            run("/hold")
        site.wait_until_all_hang()
        memory = memory_per_job(pid)
        site.opened.set()
        wait_for_end(0)
        idle = idle_share([pid])
        before, began, delays = cpu_seconds(pid), time.monotonic(), []
        for number in range(count):
            time.sleep(number * 5 / count)  # spreads the jobs over scrapyd's poll interval
            due = time.time()
            run("/")
            wait_for_end(number + 1)
            delays.append(site.request_times[-1] - due)
        spent = cpu_seconds(pid) - before - idle * (time.monotonic() - began)
        return spent / count, memory, delays


def on_platform(count):
    with platform() as cluster, closing(TimedSite()) as site:
        api, spec = cluster.api, {"project": "peer", "spider": "one"}
        held = [api.submit(**spec, args={"url": f"{site.url}/hold"}) for _ in range(AT_ONCE)]
        site.wait_until_all_hang()
        memory = memory_per_job(cluster.nodes["node-0"].process.pid)
        site.opened.set()
        for job_id in held:
            api.wait(job_id)
        idle = idle_share(cluster.servers)

        before, began = cpu_seconds(*cluster.servers), time.monotonic()
        api.call("PUT", "/api/schedules/one", spec | {"every": "2s", "args": {"url": site.url}})
        until(lambda: len(site.request_times) >= count, seconds=10 * count)
        time.sleep(1)
        api.call("POST", "/api/schedules/one/pause")
        servers = cpu_seconds(*cluster.servers) - before - idle * (time.monotonic() - began)

        jobs = api.all("/api/jobs", schedule="one", limit=1000)[::-1]
        assert [job["items"] for job in jobs] == [1] * count, jobs
        own = mean(job["attempts"][0]["cpu_seconds"] for job in jobs)
        planned = (datetime.fromisoformat(job["planned_at"]).timestamp() for job in jobs)
        delays = [asked - due for asked, due in zip(site.request_times, planned, strict=True)]
        return own, servers / count, idle, memory, delays, submitted_delays(api, site, count // 2)


def submitted_delays(api, site, count):
    """Time each job from just before the call that submits it."""
    delays = []
    for number in range(count):
        time.sleep(1 + number / count)  # spreads the jobs over the loops' intervals
        began = time.time()
        api.wait(api.submit("one", project="peer", args={"url": site.url}))
        delays.append(site.request_times[-1] - began)
    return delays


def help_seconds():
    began = time.monotonic()
    subprocess.run([BIN / "crawlctl", "--help"], env=clean_environment(), stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def main(count=40):
    their_cpu, their_memory, their_delays = on_scrapyd(max(1, count // 4))
    own, servers, idle, memory, delays, submitted = on_platform(count)
    cpu, late = own + servers, percentile(delays, 0.95)
    answer = median(help_seconds() for _ in range(11))
    print(f"""
A job of one page: {count} here, and {len(their_delays)} on bare scrapyd
  CPU seconds    {cpu:.2f} ({own:.2f} its own), against {their_cpu:.2f}: {cpu / their_cpu:.0%}; \
a quarter is {met_or_missed(cpu <= their_cpu / 4)}
  PSS            {memory / MB:.0f} MiB, against {their_memory / MB:.0f}: \
{memory / their_memory:.0%}; two thirds is {met_or_missed(memory <= their_memory * 2 / 3)}
  first request  median {median(delays):.2f} s, 95% within {late:.2f} s, against \
{min(their_delays):.1f} to {max(their_delays):.1f} s; 0.5 s is {met_or_missed(late <= 0.5)}
  once submitted median {median(submitted):.2f} s, 95% within {percentile(submitted, 0.95):.2f} s; \
0.3 s is {met_or_missed(median(submitted) <= 0.3)}
  idle           {idle:.1%} of a core for the scheduler, a node and Redis; \
2% is {met_or_missed(idle <= 0.02)}
  crawlctl --help  {answer:.2f} s; 0.3 s is {met_or_missed(answer <= 0.3)}""")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
