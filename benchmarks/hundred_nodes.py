"""A hundred simulated nodes with 800 attempts, against real schedulers on PostgreSQL.

python -m benchmarks.hundred_nodes [NODES]
"""

import asyncio
import os
import sys
import time
from collections import Counter
from statistics import median
from typing import NamedTuple

from benchmarks.measuring import cpu_seconds, percentile, platform
from benchmarks.simulated_nodes import Fleet, Node
from scheduler.cli.connection import every_result
from scheduler.sockets import allow_many_sockets

SLOTS, SCHEDULERS = 8, 2
PHASE_SECONDS = 24
ITEM_RATES = (0.1, 1, 10)  # a second, for each attempt


class Load(NamedTuple):
    cores: float  # the servers'
    items: float  # stored a second
    other_calls: float  # heartbeats and reports a second


class Meter:
    def __init__(self, cluster, fleet):
        self._fleet = fleet
        schedulers = [each.process.pid for each in cluster.schedulers]
        self._parts = {"schedulers": schedulers, "PostgreSQL": cluster.servers[1:2]}

    def _read(self):
        used = {name: cpu_seconds(*pids) for name, pids in self._parts.items()}
        return used | {"simulation": time.process_time()}

    async def phase(self, title):
        """Measure and print one phase."""
        fleet = self._fleet
        await asyncio.sleep(5)
        fleet.waits.clear()
        before, items, began = self._read(), fleet.items, time.monotonic()
        await asyncio.sleep(PHASE_SECONDS)
        seconds = time.monotonic() - began
        cores = {name: (used - before[name]) / seconds for name, used in self._read().items()}
        print(f"  {title}. Cores: {', '.join(f'{name} {n:.2f}' for name, n in cores.items())}")
        for kind, waits in sorted(fleet.waits.items()):
            times = (
                f"{median(waits) * 1000:.0f} ms, 99% within {percentile(waits, 0.99) * 1000:.0f} ms"
            )
            print(f"    {kind}: {len(waits) / seconds:.0f} a second, median {times}")
        others = sum(len(waits) for kind, waits in fleet.waits.items() if kind != "items")
        used = sum(cores[name] for name in self._parts)
        return Load(used, (fleet.items - items) / seconds, others / seconds)


async def wait_until(condition):
    began = time.monotonic()
    while not condition():
        assert time.monotonic() - began < 900
        await asyncio.sleep(0.2)
    return time.monotonic() - began


async def run(cluster, nodes):
    fleet, jobs = Fleet(cluster.urls, cluster.node_token), nodes * SLOTS
    meter = Meter(cluster, fleet)
    empty = await meter.phase("No simulated node")
    for _ in range(nodes):
        fleet.spawn(Node(fleet, SLOTS).run())
    idle = await meter.phase(f"{nodes} idle nodes")
    spec = {"project": "peer", "labels": ["sim"], "checks": {"min_items": 0}}
    submit = asyncio.to_thread(lambda: [cluster.api.submit("one", **spec) for _ in range(jobs)])
    _, took = await asyncio.gather(submit, wait_until(lambda: fleet.running == jobs))
    print(f"  {jobs} jobs are submitted and running after {took:.0f} s")
    busy = await meter.phase(f"{jobs} attempts that only send heartbeats")
    each_idle, each_full = ((load.cores - empty.cores) / nodes for load in (idle, busy))
    print(f"    A node costs the servers {each_idle:.2%} of a core idle, and {each_full:.2%} full")
    per_call = (busy.cores - empty.cores) / busy.other_calls
    print(f"    A call costs them {1000 * per_call:.1f} ms")
    for fleet.items_a_second in ITEM_RATES:
        load = await meter.phase(f"{jobs * fleet.items_a_second:,.0f} items offered a second")
        # Overloaded servers answer fewer heartbeats, so only those that they answer are taken off.
        cost = 1000 * (load.cores - empty.cores - per_call * load.other_calls) / load.items
        print(f"    {load.items:,.0f} stored a second; a thousand cost {cost:.2f} CPU s")
    fleet.is_ending = True
    print(f"  All have ended after {await wait_until(lambda: not fleet.running):.0f} s")
    await fleet.close()
    return fleet


def main(nodes=100):
    allow_many_sockets()
    print(f"\n{nodes} nodes, {SCHEDULERS} schedulers and PostgreSQL, on {os.cpu_count()} cores")
    with platform(postgresql=True, schedulers=SCHEDULERS) as cluster:
        fleet = asyncio.run(run(cluster, nodes))
        found = list(every_result(cluster.api, "/api/jobs", limit=1000))
        alerts = [each["title"] for each in cluster.api.all("/api/alerts")]
    endings = Counter(each["reason"] for job in found for each in job["attempts"])
    shares = " and ".join(f"{calls / fleet.calls.total():.0%}" for calls in fleet.calls.values())
    print(f"  Attempts: {dict(endings)}. Alerts: {alerts}. Refused calls: {dict(fleet.refusals)}")
    print(f"  The schedulers took {shares} of the calls")
    assert sum(job["items"] for job in found) == fleet.items


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
