"""A large fleet's load on one scheduler with PostgreSQL: due schedules, jobs and heartbeats.

python -m benchmarks.fleet [schedules] [jobs] [heartbeats]
"""

import asyncio
import secrets
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from statistics import median

import aiohttp
import psycopg

from benchmarks.measuring import MB, cpu_seconds, met_or_missed, percentile, platform, pss, tree
from crawlplatform.protocol import PREFIX
from scheduler.cli.connection import every_result
from tests.support.sites import Reply, Site, page
from tests.support.waiting import until

SCHEDULES = 1000
JOBS = 250
HOLD_SECONDS = 90  # 1.5 times the silence after which an attempt is lost
HEARTBEATS_PER_SECOND = 250
BEAT_FOR_SECONDS = 30


def schedules():
    with platform(postgresql=True) as cluster, closing(Site()) as site:
        api, site.pages["/"] = cluster.api, page("One")
        due = (datetime.now(UTC) + timedelta(seconds=85)).replace(second=0, microsecond=0)
        spec = {"project": "peer", "spider": "one", "cron": f"{due.minute} * * * *"}
        specs = {f"s{n}": spec | {"args": {"url": site.url, "n": n}} for n in range(SCHEDULES)}
        api.call("POST", "/api/apply", {"schedules": specs})
        time.sleep((due - datetime.now(UTC)).total_seconds())
        last = _time_when_all_queued(cluster) - due.timestamp()
        assert (
            len({job["schedule"] for job in every_result(api, "/api/jobs", limit=1000)})
            == SCHEDULES
        )
    took = f"all queued after {last:.2f} s; 2 s is {met_or_missed(last <= 2)}"
    print(f"{SCHEDULES:,} schedules due at once: {took}")


def _time_when_all_queued(cluster):
    """Poll from another connection, because a job's own timestamp is taken before its commit."""
    with psycopg.connect(cluster.env["CRAWL_DATABASE_URL"], autocommit=True) as connection:
        while connection.execute("SELECT count(*) FROM jobs").fetchone()[0] < SCHEDULES:
            time.sleep(0.02)
    return time.time()


def jobs():
    """Run many jobs at once for a while, each fetching a page every few seconds."""
    with platform(postgresql=True, nodes=2, slots=JOBS // 2) as cluster, closing(Site()) as site:
        api, began = cluster.api, time.monotonic()
        site.chain(1000)
        site.pages["/robots.txt"] = Reply(status=404)
        for path, reply in list(site.pages.items())[:1000]:
            site.pages[path] = lambda reply=reply: page("End") if site.opened.wait(10) else reply
        api.limit("*", rate="1000/s", concurrency=JOBS)
        spec = {"project": "peer", "args": {"url": f"{site.url}/0"}}
        for _ in range(JOBS):
            api.submit("links", **spec)
        until(lambda: site.paths().count("/0") >= JOBS, "all to run", seconds=600)
        started, before = time.monotonic() - began, cpu_seconds(*cluster.servers)
        time.sleep(HOLD_SECONDS)
        cores = (cpu_seconds(*cluster.servers) - before) / HOLD_SECONDS
        memory = pss(each for pid in cluster.servers for each in tree(pid))
        running = len(api.all("/api/jobs", state="running", limit=1000))
        site.opened.set()
        until(lambda: not api.all("/api/jobs", state="running", limit=1), "all to end", seconds=600)
        found = api.all("/api/jobs", limit=1000)
    endings = Counter(each["reason"] for job in found for each in job["attempts"])
    print(
        f"{running} jobs at once, all started after {started:.0f} s "
        f"(60 s is {met_or_missed(started <= 60)}), for {HOLD_SECONDS} s on "
        f"{cores:.2f} cores and {memory / MB / 1024:.1f} GiB: {dict(endings)}; "
        f"none lost is {met_or_missed(endings == {'finished': JOBS} and running == JOBS)}"
    )


def heartbeats():
    """Send heartbeats for simulated attempts at a fixed rate, however slow the replies are."""
    with platform(postgresql=True) as cluster, closing(Site()) as node:
        tokens = _claim_attempts(cluster.api, node)
        before = cpu_seconds(*cluster.servers[1:3])
        times = asyncio.run(_beat(cluster.urls[0], tokens))
        cores = (cpu_seconds(*cluster.servers[1:3]) - before) / BEAT_FOR_SECONDS
    slow = percentile(times, 0.99)
    print(
        f"{HEARTBEATS_PER_SECOND} heartbeats a second, on {cores:.2f} cores: median "
        f"{median(times) * 1000:.1f} ms, 99% within {slow * 1000:.0f} ms; "
        f"100 ms is {met_or_missed(slow <= 0.1)}"
    )


def _claim_attempts(api, node):
    node.pages["/schedule.json"] = Reply("{}")
    status = {"name": "n", "url": node.url, "key": "k" * 16, "slots": JOBS, "labels": ["n"]}
    ids = [api.submit("one", project="peer", labels=["n"]) for _ in range(JOBS)]
    tokens = {id_: secrets.token_hex(16) for id_ in ids}
    api.call("PUT", f"{PREFIX}/nodes/n", status | {"joining": True, "attempts": []})
    until(lambda: len(node.hits) == JOBS)
    for id_, token in tokens.items():
        claim = {"node_id": "n", "node_key": status["key"], "token": token}
        api.call("POST", f"{PREFIX}/attempts/{id_}/claim", claim)
    return tokens


async def _beat(url, tokens):
    async def beat(number, due):
        id_, token = pairs[number % len(pairs)]
        headers, body = {"Authorization": f"Bearer {token}"}, {"progress": number + 1}
        path = f"{url}{PREFIX}/attempts/{id_}/heartbeat"
        async with session.post(path, json=body | revision, headers=headers) as reply:
            assert reply.status == 200, await reply.text()
            if rules := (await reply.json())["rules"]:
                revision["rules_revision"] = rules["revision"]
        return time.monotonic() - due

    pairs, revision, beats, began = list(tokens.items()), {}, [], time.monotonic()
    async with aiohttp.ClientSession() as session:
        for number in range(HEARTBEATS_PER_SECOND * BEAT_FOR_SECONDS):
            due = began + number / HEARTBEATS_PER_SECOND
            await asyncio.sleep(due - time.monotonic())
            beats.append(asyncio.create_task(beat(number, due)))
        return await asyncio.gather(*beats)


def main(*names):
    print("\nA fleet, on PostgreSQL")
    for part in (schedules, jobs, heartbeats):
        if not names or part.__name__ in names:
            print("  ", end="", flush=True)
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
